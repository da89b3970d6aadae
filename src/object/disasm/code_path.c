#include "object/disasm/code_path.h"

#include <elf.h>
#include <string.h>

bool formula_equal(struct formula a, struct formula b)
{
    return formula_is_known(a) && a.base == b.base && a.loads == b.loads &&
           memcmp(a.offsets, b.offsets, sizeof(a.offsets)) == 0;
}

struct formula formula_plus(struct formula value, int64_t addend)
{
    int32_t *last = &value.offsets[value.loads];
    return __builtin_add_overflow(*last, addend, last) ? UNKNOWN_FORMULA : value;
}

struct formula formula_load(struct formula address)
{
    return address.loads++ < MAX_FORMULA_LOADS ? address : UNKNOWN_FORMULA;
}

const struct calling_convention *calling_convention_of(uint16_t machine)
{
    /* rbx, rbp and r12 to r15; ebx, ebp, esi and edi; x19 to x29. */
    static const struct calling_convention x86_64 = {8, 7, 6, NO_REGISTER, 0xf048},
                                           x86_32 = {4, 4, 5, NO_REGISTER, 0xe8},
                                           arm64 = {8, 31, 29, 30, 0x3ff80000};
    return machine == EM_X86_64 ? &x86_64 : machine == EM_386 ? &x86_32 : &arm64;
}

void code_path_start(struct code_path *path, uint16_t machine, uint64_t address)
{
    *path = (struct code_path){.convention = calling_convention_of(machine), .address = address};
    for (unsigned number = 0; number < NO_REGISTER; number++)
        path->registers[number].base = (uint8_t)number;
}

static struct formula value_of(const struct code_path *path, unsigned number)
{
    return number < NO_REGISTER ? path->registers[number] : UNKNOWN_FORMULA;
}

static void set(struct code_path *path, unsigned number, struct formula value)
{
    if (number < NO_REGISTER)
        path->registers[number] = value;
}

static void forget(struct code_path *path, uint32_t registers)
{
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctz(registers)] = UNKNOWN_FORMULA;
}

static size_t find_slot(const struct code_path *path, struct formula address)
{
    size_t index = 0;
    while (index < path->slot_count && !formula_equal(path->slots[index].address, address))
        index++;
    return index;
}

struct formula code_path_load(const struct code_path *path, struct formula address)
{
    size_t index = find_slot(path, address);
    return index < path->slot_count ? path->slots[index].value : formula_load(address);
}

/* A function's own data would fill the slots, so only what may be a saved register gets one. */
static void store(struct code_path *path, struct formula address, struct formula value,
                  bool is_push)
{
    const struct calling_convention *convention = path->convention;
    uint32_t saved = convention->preserved | register_bit(convention->stack_register) |
                     register_bit(convention->link_register);
    size_t index = find_slot(path, address);
    if (index == path->slot_count && index < MAX_PATH_SLOTS && formula_is_known(address) &&
        (is_push || (register_bit(value.base) & saved)))
        path->slots[path->slot_count++].address = address;
    if (index < path->slot_count)
        path->slots[index].value = value;
}

static void push(struct code_path *path, struct formula value)
{
    struct formula top = formula_plus(code_path_stack(path), -path->convention->word_size);
    set(path, path->convention->stack_register, top);
    store(path, top, value, true);
}

static void pop(struct code_path *path, struct formula top, unsigned number)
{
    set(path, path->convention->stack_register, formula_plus(top, path->convention->word_size));
    set(path, number, code_path_load(path, top));
}

static uint64_t depth_bit(const struct code_path *path)
{
    struct formula top = code_path_stack(path);
    return top.base == path->convention->stack_register && !top.loads
               ? UINT64_C(1) << (uint32_t)top.offsets[0] / path->convention->word_size % 64
               : 0;
}

bool code_path_is_at_call_depth(const struct code_path *path)
{
    return path->call_depths & depth_bit(path);
}

void code_path_call(struct code_path *path)
{
    forget(path, ~(path->convention->preserved | register_bit(path->convention->stack_register)));
    path->call_depths |= depth_bit(path);
    path->calls++;
}

static void transfer(struct code_path *path, const struct effect *effect)
{
    const struct memory_operand *memory = &effect->memory;
    struct formula base = value_of(path, memory->base);
    struct formula first = memory->index == NO_REGISTER
                               ? formula_plus(base, (int64_t)memory->displacement)
                               : UNKNOWN_FORMULA;
    struct formula second = formula_plus(first, path->convention->word_size);
    if (effect->kind == EFFECT_STORE) {
        store(path, first, value_of(path, effect->target), false);
        if (effect->second != NO_REGISTER)
            store(path, second, value_of(path, effect->second), false);
    }
    forget(path, effect->written);
    if (memory->writeback)
        set(path, memory->base, formula_plus(base, memory->writeback));
    if (effect->kind == EFFECT_LOAD) {
        set(path, effect->target, code_path_load(path, first));
        set(path, effect->second, code_path_load(path, second));
    }
}

void code_path_run(struct code_path *path, const struct effect *effect)
{
    unsigned frame_register = path->convention->frame_register;
    path->address += effect->size;
    /* 32-bit code calls its own next instruction to learn where it is. */
    bool only_pushes = path->convention->word_size == 4 && effect->destination == path->address;
    if (effect->flow == FLOW_CALL && !only_pushes)
        code_path_call(path);
    else if (effect->flow == FLOW_CALL || effect->kind == EFFECT_PUSH)
        push(path, value_of(path, effect->target));
    else if (effect->kind == EFFECT_POP)
        pop(path, code_path_stack(path), effect->target);
    else if (effect->kind == EFFECT_LEAVE)
        pop(path, path->registers[frame_register], frame_register);
    else if (effect->kind == EFFECT_COPY)
        set(path, effect->target,
            formula_plus(value_of(path, effect->source), (int64_t)effect->addend));
    else
        transfer(path, effect);
}
