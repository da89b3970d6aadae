#if defined(__x86_64__) && WITH_DISASSEMBLERS

#include "os/library.h"
#include "record/samplers/softbranch/emulator.h"
#include "record/samplers/softbranch/x86_operation.h"

#include <cpuid.h>
#include <elf.h>
#include <linux/perf_event.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define FUNCTIONS(each) each(ZydisDecoderInit) each(ZydisDecoderDecodeFull)
DEFINE_LIBRARY(zydis, ZYDIS_SONAME, "zydis", FUNCTIONS);

enum { MAX_STRING_LENGTH = 16 << 10, STRING_START_CYCLES = 30, STRING_BYTES_A_CYCLE = 32 };
enum { MAX_OPERATIONS = 1 << 19 };

/* The parts of an XSAVE area that follow the legacy one, by their numbers. */
enum { YMM_UPPER_HALVES = 2, MASKS = 5, ZMM_UPPER_HALVES, HIGH_ZMMS, XSAVE_PARTS };

struct x86_emulator {
    struct emulator functions;
    struct x86_stubs *stubs;
    struct x86_state *state;
    ZydisDecoder decoder;
    uint32_t xsave_offsets[XSAVE_PARTS]; /* 0 for a part that the processor lacks */
    /* Found by their bytes, so that they serve every process, and code may change. */
    VECTOR(struct x86_operation) operations;
    struct map operation_numbers;
    uint32_t latest; /* the number of the one before, or 0 */
    bool has_jumped;

    struct memory_copy *memory;
    uint64_t ip, origins[X86_FROM_GS + 1];
    bool goes_downward;
};

static void free_emulator(struct emulator *self)
{
    struct x86_emulator *emulator = (struct x86_emulator *)self;
    x86_stubs_free(emulator->stubs);
    vector_free(&emulator->operations);
    map_cleanup(&emulator->operation_numbers);
    free(emulator);
}

static bool copy_vector_registers(struct x86_emulator *emulator, const struct tracee *tracee)
{
    struct x86_state *state = emulator->state;
    union {
        struct user_fpregs_struct legacy;
        uint8_t bytes[4096];
    } area = {.bytes = {0}};
    struct iovec room = {&area, sizeof(area)};
    if (tracee_request(tracee, PTRACE_GETREGSET, NT_X86_XSTATE, (uintptr_t)&room) != 0 &&
        tracee_request(tracee, PTRACE_GETFPREGS, 0, (uintptr_t)&area) != 0)
        return false;
    memcpy(state->x87, &area.legacy, sizeof(state->x87));
    state->mxcsr = area.legacy.mxcsr;
    const uint32_t *offsets = emulator->xsave_offsets;
    for (size_t i = 0; i < 16; i++) {
        memcpy(state->vectors[i], &area.legacy.xmm_space[4 * i], 16);
        memcpy(state->vectors[i] + 16, area.bytes + offsets[YMM_UPPER_HALVES] + 16 * i, 16);
        memcpy(state->vectors[i] + 32, area.bytes + offsets[ZMM_UPPER_HALVES] + 32 * i, 32);
        memcpy(state->vectors[16 + i], area.bytes + offsets[HIGH_ZMMS] + 64 * i, 64);
    }
    memcpy(state->masks, area.bytes + offsets[MASKS], sizeof(state->masks));
    return true;
}

static bool start_thread(struct emulator *self, const struct tracee *tracee,
                         const struct thread_registers *registers, struct memory_copy *memory)
{
    struct x86_emulator *emulator = (struct x86_emulator *)self;
    for (unsigned i = 0; i < ARRAY_SIZE(emulator->state->general); i++)
        emulator->state->general[i] = registers_numbered(registers, i);
    emulator->state->flags = registers->flags & X86_ARITHMETIC_FLAGS;
    emulator->goes_downward = registers->flags & X86_DIRECTION_FLAG;
    emulator->origins[X86_FROM_FS] = registers->all.fs_base;
    emulator->origins[X86_FROM_GS] = registers->all.gs_base;
    emulator->ip = registers->ip;
    emulator->latest = 0;
    emulator->memory = memory;
    stub_memory_allow_faults();
    return !registers->is_32bit && copy_vector_registers(emulator, tracee);
}

static bool is_operation(const struct x86_emulator *emulator, uint32_t number, const void *code,
                         size_t size)
{
    if (!number)
        return false;
    const struct x86_operation *known = &emulator->operations.items[number - 1];
    return known->size <= size && memcmp(known->bytes, code, known->size) == 0;
}

/* Its number; 0 if the bytes are no instruction. */
static uint32_t add_operation(struct x86_emulator *emulator, const void *code, size_t size)
{
    struct x86_decoded decoded;
    if (ZYAN_FAILED(zydis.ZydisDecoderDecodeFull(&emulator->decoder, code, size,
                                                 &decoded.instruction, decoded.operands)))
        return 0;
    if (x86_stubs_are_full(emulator->stubs) || emulator->operations.count == MAX_OPERATIONS) {
        x86_stubs_clear(emulator->stubs);
        emulator->operations.count = emulator->latest = 0;
        map_cleanup(&emulator->operation_numbers);
    }
    struct x86_operation operation;
    x86_operation_make(emulator->stubs, &decoded, &operation);
    memcpy(operation.bytes, code, operation.size);
    vector_push(&emulator->operations, operation);
    return (uint32_t)emulator->operations.count;
}

/* Between traces the map drops out of the cache, so it first tries what came next last time. */
static const struct x86_operation *fetch(struct x86_emulator *emulator, bool *is_new)
{
    uint64_t code[2] = {0};
    size_t size = memory_copy_peek(emulator->memory, emulator->ip, code, sizeof(code));
    uint64_t key = hash_word(code[0]) ^ code[1];
    uint32_t number = 0;
    if (emulator->latest)
        number = emulator->operations.items[emulator->latest - 1].successors[emulator->has_jumped];
    if (!is_operation(emulator, number, code, size))
        number = map_get(&emulator->operation_numbers, key);
    *is_new = !is_operation(emulator, number, code, size);
    if (*is_new) {
        number = add_operation(emulator, code, size);
        if (!number)
            return NULL;
        *map_slot(&emulator->operation_numbers, key) = number;
    }
    if (emulator->latest)
        emulator->operations.items[emulator->latest - 1].successors[emulator->has_jumped] = number;
    emulator->latest = number;
    return &emulator->operations.items[number - 1];
}

static uint64_t address_of(const struct x86_emulator *emulator,
                           const struct x86_operation *operation)
{
    const uint64_t *general = emulator->state->general;
    uint64_t offset = (uint64_t)operation->displacement;
    if (operation->base < X86_FIRST_VECTOR)
        offset += general[operation->base];
    if (operation->index < X86_FIRST_VECTOR)
        offset += general[operation->index] * operation->scale;
    if (operation->origin == X86_FROM_NEXT)
        offset += emulator->ip + operation->size;
    return emulator->origins[operation->origin] +
           (operation->has_short_address ? (uint32_t)offset : offset);
}

static bool load(struct x86_emulator *emulator, struct emulated_step *step, uint64_t address,
                 void *bytes, size_t size)
{
    step->loads_at = address;
    return memory_copy_read(emulator->memory, address, bytes, size);
}

static bool store(struct x86_emulator *emulator, struct emulated_step *step, uint64_t address,
                  const void *bytes, size_t size)
{
    step->stores_at = address;
    return memory_copy_write(emulator->memory, address, bytes, size);
}

static bool push(struct x86_emulator *emulator, struct emulated_step *step, uint64_t value)
{
    return store(emulator, step, emulator->state->general[X86_RSP] -= 8, &value, 8);
}

static bool pop(struct x86_emulator *emulator, struct emulated_step *step, uint64_t *value)
{
    return load(emulator, step, (emulator->state->general[X86_RSP] += 8) - 8, value, 8);
}

static bool read_source(struct x86_emulator *emulator, const struct x86_operation *operation,
                        struct emulated_step *step, uint64_t *value)
{
    if (operation->source == X86_IN_MEMORY)
        return load(emulator, step, address_of(emulator, operation), value, 8);
    *value = operation->source == X86_IN_REGISTER
                 ? emulator->state->general[operation->named]
                 : (uint64_t)operation->number +
                       (operation->source == X86_IN_DISTANCE ? emulator->ip + operation->size : 0);
    return true;
}

static bool compute(struct x86_emulator *emulator, const struct x86_operation *operation,
                    struct emulated_step *step, uint64_t address)
{
    uint8_t *operand = emulator->state->operand;
    return (!operation->loads || load(emulator, step, address, operand, operation->memory_size)) &&
           x86_stub_run(emulator->stubs, operation->stub) &&
           (!operation->stores || store(emulator, step, address, operand, operation->memory_size));
}

/* The position is signed and reaches beyond the operand, which the stub must not do. */
static bool test_bit(struct x86_emulator *emulator, const struct x86_operation *operation,
                     struct emulated_step *step)
{
    uint64_t *position = &emulator->state->general[operation->named], whole = *position;
    unsigned width = 8U * operation->memory_size;
    int64_t first_bit = (int64_t)((whole - whole % width) << (64 - width)) >> (64 - width);
    struct x86_operation moved = *operation;
    moved.displacement += first_bit / 8;
    uint64_t address = address_of(emulator, &moved);
    *position = whole % width;
    bool is_done = compute(emulator, operation, step, address);
    *position = whole;
    return is_done;
}

static bool move_string(struct x86_emulator *emulator, const struct x86_operation *operation,
                        struct emulated_step *step)
{
    uint64_t *general = emulator->state->general;
    uint64_t count = operation->repeats ? general[X86_RCX] : 1, element = operation->memory_size;
    bool copies = operation->action == X86_COPY_STRING;
    if (emulator->goes_downward || count > MAX_STRING_LENGTH / element)
        return false;
    uint8_t piece[256];
    for (size_t at = 0; !copies && at < sizeof(piece); at += element)
        memcpy(piece + at, &general[0], element);
    /* A copy onto what it has yet to read repeats a pattern. */
    bool overlaps = copies && general[X86_RDI] - general[X86_RSI] < sizeof(piece);
    for (size_t left = count * element, size; left; left -= size) {
        size = overlaps ? element : MIN(left, sizeof(piece));
        if ((copies && !load(emulator, step, general[X86_RSI], piece, size)) ||
            !store(emulator, step, general[X86_RDI], piece, size))
            return false;
        general[X86_RSI] += copies ? size : 0;
        general[X86_RDI] += size;
    }
    if (operation->repeats) {
        general[X86_RCX] = 0;
        step->cycles = STRING_START_CYCLES + (uint32_t)(count * element / STRING_BYTES_A_CYCLE);
    }
    return true;
}

static bool holds(struct x86_state *state, unsigned condition)
{
    if (condition == X86_IF_RCX_IS_ZERO)
        return !state->general[X86_RCX];
    if (condition == X86_IF_RCX_COUNTS_ON)
        return --state->general[X86_RCX];
    uint64_t flags = state->flags;
    bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1,
         overflow = flags >> 11 & 1;
    bool less = sign != overflow;
    bool even_conditions[] = {overflow, carry,  zero, carry || zero,
                              sign,     parity, less, less || zero};
    return even_conditions[condition / 2] != (condition & 1);
}

static bool branch(struct x86_emulator *emulator, const struct x86_operation *operation,
                   struct emulated_step *step)
{
    uint64_t following = step->next;
    bool is_direct = operation->source == X86_IN_DISTANCE;
    step->is_taken = true;
    switch (operation->action) {
    case X86_JUMP_IF:
        step->branch_type = PERF_BR_COND;
        step->is_taken = holds(emulator->state, operation->condition);
        return !step->is_taken || read_source(emulator, operation, step, &step->next);
    case X86_JUMP:
        step->branch_type = is_direct ? PERF_BR_UNCOND : PERF_BR_IND;
        return read_source(emulator, operation, step, &step->next);
    case X86_CALL:
        step->branch_type = is_direct ? PERF_BR_CALL : PERF_BR_IND_CALL;
        return read_source(emulator, operation, step, &step->next) &&
               push(emulator, step, following);
    default:
        step->branch_type = PERF_BR_RET;
        bool has_target = pop(emulator, step, &step->next);
        emulator->state->general[X86_RSP] += (uint64_t)operation->number;
        return has_target;
    }
}

static bool perform(struct x86_emulator *emulator, const struct x86_operation *operation,
                    struct emulated_step *step)
{
    uint64_t *general = emulator->state->general, value;
    switch (operation->action) {
    case X86_UNFOLLOWED:
        return false;
    case X86_NOTHING:
        return true;
    case X86_COMPUTE:
        return compute(emulator, operation, step,
                       operation->memory_size ? address_of(emulator, operation) : 0);
    case X86_TEST_BIT:
        return test_bit(emulator, operation, step);
    case X86_LOAD_ADDRESS:
        value = address_of(emulator, operation);
        general[operation->named] = operation->has_short_result ? (uint32_t)value : value;
        return true;
    case X86_PUSH:
        return read_source(emulator, operation, step, &value) && push(emulator, step, value);
    case X86_POP:
        if (operation->source == X86_IN_REGISTER)
            return pop(emulator, step, &general[operation->named]);
        return pop(emulator, step, &value) &&
               store(emulator, step, address_of(emulator, operation), &value, 8);
    case X86_LEAVE:
        general[X86_RSP] = general[X86_RBP];
        return pop(emulator, step, &general[X86_RBP]);
    case X86_COPY_STRING:
    case X86_FILL_STRING:
        return move_string(emulator, operation, step);
    case X86_CLEAR_VECTORS:
        for (size_t i = 0; i < 16; i++)
            memset(emulator->state->vectors[i] + operation->number, 0,
                   (size_t)(X86_WIDEST_OPERAND - operation->number));
        return true;
    default:
        return branch(emulator, operation, step);
    }
}

static bool step_thread(struct emulator *self, struct emulated_step *step)
{
    struct x86_emulator *emulator = (struct x86_emulator *)self;
    bool is_new = false;
    const struct x86_operation *operation = fetch(emulator, &is_new);
    /* Code counts as used, since another thread may be rewriting it. */
    uint8_t code[sizeof(operation->bytes)];
    if (!operation || !memory_copy_read(emulator->memory, emulator->ip, code, operation->size))
        return false;
    *step = (struct emulated_step){.address = emulator->ip,
                                   .next = emulator->ip + operation->size,
                                   .may_lock = operation->may_lock,
                                   .is_new = is_new,
                                   .cycles = operation->cycles,
                                   .inputs = operation->inputs,
                                   .outputs = operation->outputs};
    if (!perform(emulator, operation, step))
        return false;
    emulator->ip = step->next;
    emulator->has_jumped = step->is_taken;
    return true;
}

struct error *x86_emulator_open(struct emulator **result)
{
    TRY(library_load(&zydis_library));
    struct x86_stubs *stubs;
    TRY(x86_stubs_open(&stubs));
    struct x86_emulator *emulator = xcalloc(1, sizeof(*emulator));
    emulator->functions = (struct emulator){start_thread, step_thread, free_emulator};
    emulator->stubs = stubs;
    emulator->state = x86_stubs_state(stubs);
    zydis.ZydisDecoderInit(&emulator->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (unsigned part = YMM_UPPER_HALVES, other; part < XSAVE_PARTS; part++)
        __get_cpuid_count(0xd, part, &other, &emulator->xsave_offsets[part], &other, &other);
    *result = &emulator->functions;
    return NULL;
}

#endif
