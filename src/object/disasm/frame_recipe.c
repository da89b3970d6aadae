#include "object/disasm/frame_recipe.h"

#include "base/map.h"
#include "base/vector.h"

#include <elf.h>

/* Above the length of unrolled kernels in maths and video libraries. */
enum {
    MAX_STEPS = 30000,
    MAX_FURTHER_STEPS = 2000,
    MAX_PENDING_PATHS = 2000,
    MAX_PROLOGUE_DISTANCE = 32 << 10
};

/* Visits each instruction that can be reached once, by whichever path gets there first. */
struct code_walk {
    const struct code_source *code;
    struct code_path path;
    struct effect effect; /* of the instruction at the path's address, which has not run yet */
    VECTOR(struct code_path) pending;
    struct map seen;
    bool has_path, gave_up;
};

static void walk_cleanup(struct code_walk *walk)
{
    vector_free(&walk->pending);
    map_cleanup(&walk->seen);
}

static void walk_start(struct code_walk *walk, const struct code_source *code, uint64_t address)
{
    *walk = (struct code_walk){.code = code, .effect = effect_blank(), .has_path = true};
    code_path_start(&walk->path, code->machine, address);
}

/* The compiler puts nothing after a call that never returns, so the function may end there. */
static bool call_ends_function(const struct code_source *code, uint64_t return_address)
{
    return code_function_at(code, return_address) != code_function_at(code, return_address - 1);
}

static void jump(struct code_path *path, uint64_t destination)
{
    enum { FAR = 4096 };
    path->has_gone_far |= destination - path->address + FAR > (uint64_t)2 * FAR;
    path->address = destination;
}

/* Compilers move what never returns, such as a failed assertion, aside. So jumps wait for later. */
static void put_off(struct code_walk *walk, uint64_t destination)
{
    walk->gave_up |= walk->pending.count == MAX_PENDING_PATHS;
    if (walk->pending.count == MAX_PENDING_PATHS || map_get(&walk->seen, destination))
        return;
    vector_push(&walk->pending, walk->path);
    jump(vector_last(&walk->pending), destination);
}

/* Go's functions end with code that grows the stack and starts them again. A path gets there with
 * its frame standing only through a call that never returns. */
static bool starts_again(const struct code_walk *walk)
{
    return walk->effect.flow == FLOW_JUMP && walk->path.calls &&
           walk->effect.destination == code_function_at(walk->code, walk->path.address);
}

/* False if the path ends with the instruction. */
static bool run_instruction(struct code_walk *walk)
{
    const struct effect *effect = &walk->effect;
    if (effect->kind == EFFECT_TRAP || effect->flow == FLOW_RETURN ||
        (effect->flow == FLOW_JUMP && !effect->is_direct) || starts_again(walk))
        return false;
    code_path_run(&walk->path, effect);
    walk->path.has_called_far |= effect->flow == FLOW_CALL && walk->path.has_gone_far &&
                                 !code_function_at(walk->code, walk->path.address - 1);
    if (effect->flow == FLOW_JUMP)
        jump(&walk->path, effect->destination);
    else if (effect->flow == FLOW_CONDITIONAL_JUMP && effect->is_direct)
        put_off(walk, effect->destination);
    return effect->flow != FLOW_CALL || !call_ends_function(walk->code, walk->path.address);
}

static bool walk_next(struct code_walk *walk)
{
    walk->has_path = walk->has_path && run_instruction(walk);
    while (!walk->has_path || map_get(&walk->seen, walk->path.address)) {
        if (!walk->pending.count)
            return false;
        walk->path = walk->pending.items[--walk->pending.count];
        walk->has_path = true;
    }
    *map_slot(&walk->seen, walk->path.address) = true;
    walk->effect = code_effect_at(walk->code, walk->path.address);
    walk->gave_up |= walk->seen.count > MAX_STEPS;
    return walk->seen.count <= MAX_STEPS;
}

#define each_preserved(number, convention)                     \
    for (uint32_t left_ = (convention)->preserved, number = 0; \
         left_ && ((number) = (uint32_t)__builtin_ctz(left_), true); left_ &= left_ - 1)

/* The path is at a return, or at a jump that may be a tail call. */
static bool recipe_at_exit(const struct code_path *path, struct frame_recipe *recipe)
{
    const struct calling_convention *convention = path->convention;
    struct formula top = code_path_stack(path);
    if (convention->link_register == NO_REGISTER)
        *recipe = (struct frame_recipe){.pc = code_path_load(path, top),
                                        .stack_pointer = formula_plus(top, convention->word_size)};
    else
        *recipe = (struct frame_recipe){.pc = path->registers[convention->link_register],
                                        .stack_pointer = top};
    each_preserved(number, convention) {
        recipe->kept[recipe->count].number = (uint8_t)number;
        recipe->kept[recipe->count++].value = path->registers[number];
    }
    return formula_is_known(recipe->pc) && formula_is_known(recipe->stack_pointer);
}

static bool is_indirect_jump(const struct effect *effect)
{
    return effect->flow == FLOW_JUMP && !effect->is_direct;
}

/* A switch jumps with the frame still standing. A tail call has taken it down. */
static bool is_tail_call(const struct code_walk *walk)
{
    const struct memory_operand *slot = &walk->effect.memory;
    struct formula top = code_path_stack(&walk->path);
    bool is_through_table = slot->size && slot->base == NO_REGISTER && slot->index == NO_REGISTER;
    bool has_risen = top.base != walk->path.convention->stack_register || top.offsets[0] > 0;
    return is_indirect_jump(&walk->effect) && (is_through_table || has_risen);
}

/*
 * A path that goes on after a call that never returns runs through the next function, and gets to
 * that one's return with the stack as it was at the call. In cold code, it runs into the cold part
 * of another function instead, and from there to any return.
 */
static bool may_have_left_function(const struct code_walk *walk, uint64_t start)
{
    return walk->path.has_called_far ||
           (code_path_is_at_call_depth(&walk->path) && !code_function_at(walk->code, start));
}

static bool derive_to_return(const struct code_source *code, uint64_t address, bool is_caller,
                             struct frame_recipe *recipe)
{
    if (is_caller && call_ends_function(code, address))
        return false;
    OWNED(walk) struct code_walk walk;
    walk_start(&walk, code, address);
    if (is_caller)
        code_path_call(&walk.path);
    enum { NONE, UNSURE, TAIL_CALL, RETURN } best = NONE;
    /* A better exit is mostly near, while a path that has left the function may go on for ever. */
    for (size_t left = MAX_FURTHER_STEPS; best != RETURN && left && walk_next(&walk);
         left -= best != NONE) {
        struct frame_recipe found;
        bool returns = walk.effect.flow == FLOW_RETURN;
        if ((!returns && !is_tail_call(&walk)) || !recipe_at_exit(&walk.path, &found))
            continue;
        const struct formula *top = &found.stack_pointer;
        if (top->base == walk.path.convention->stack_register && !top->loads &&
            top->offsets[0] < (walk.path.convention->link_register == NO_REGISTER))
            continue; /* no caller's frame lies below this one */
        found.passes_call = walk.path.calls > is_caller;
        found.is_sure = !may_have_left_function(&walk, address - is_caller);
        __typeof__(best) rank = !found.is_sure ? UNSURE : returns ? RETURN : TAIL_CALL;
        if (rank > best) {
            best = rank;
            *recipe = found;
        }
    }
    return best != NONE;
}

bool code_is_dead_end(const struct code_source *code, uint64_t address)
{
    OWNED(walk) struct code_walk walk;
    walk_start(&walk, code, address);
    bool has_called = false;
    while (walk_next(&walk)) {
        has_called |= walk.effect.flow == FLOW_CALL;
        bool leaves = walk.effect.flow == FLOW_RETURN || is_indirect_jump(&walk.effect);
        if (leaves && !may_have_left_function(&walk, address))
            return false;
    }
    return has_called && !walk.gave_up;
}

/* Whether a value is the stack pointer at the function's entry, plus an offset. */
static bool is_on_stack(const struct code_path *path, struct formula value)
{
    return value.base == path->convention->stack_register && !value.loads;
}

/* Where the value that a register had at the entry is now. `entry` is the stack pointer then. */
static struct formula find_original(const struct code_path *path, struct formula entry,
                                    unsigned number)
{
    struct formula original = {.base = (uint8_t)number};
    for (size_t i = 0; i < path->slot_count; i++) {
        struct formula address = path->slots[i].address, top = code_path_stack(path);
        bool is_popped = is_on_stack(path, top) && address.offsets[0] < top.offsets[0];
        if (formula_equal(path->slots[i].value, original) && is_on_stack(path, address) &&
            !is_popped)
            return formula_load(formula_plus(entry, address.offsets[0]));
    }
    for (unsigned holder = 0; holder < NO_REGISTER; holder++)
        if (formula_equal(path->registers[(number + holder) % NO_REGISTER], original))
            return (struct formula){.base = (number + holder) % NO_REGISTER};
    return UNKNOWN_FORMULA;
}

/* The path leads from the function's entry to the frame's address. */
static bool recipe_from_entry(const struct code_path *path, unsigned anchor,
                              struct frame_recipe *recipe)
{
    const struct calling_convention *convention = path->convention;
    struct formula held = path->registers[anchor], top = code_path_stack(path);
    if (!is_on_stack(path, held))
        return false;
    struct formula entry =
        formula_plus((struct formula){.base = (uint8_t)anchor}, -(int64_t)held.offsets[0]);
    if (convention->link_register == NO_REGISTER)
        *recipe = (struct frame_recipe){
            .pc = formula_load(entry), .stack_pointer = formula_plus(entry, convention->word_size)};
    else
        *recipe = (struct frame_recipe){.pc = find_original(path, entry, convention->link_register),
                                        .stack_pointer = entry};
    each_preserved(number, convention) {
        recipe->kept[recipe->count].number = (uint8_t)number;
        recipe->kept[recipe->count++].value = find_original(path, entry, number);
    }
    recipe->has_frame_size =
        anchor == convention->frame_register && is_on_stack(path, top) &&
        !__builtin_sub_overflow(held.offsets[0], top.offsets[0], &recipe->frame_size);
    return formula_is_known(recipe->pc);
}

/* The nearest x86-64 code before an address that sets up a frame pointer; 0 if there is none. */
static uint64_t prologue_before(const struct code_source *code, uint64_t address)
{
    static const uint8_t spellings[][4] = {{0x55, 0x48, 0x89, 0xe5}, {0x55, 0x48, 0x8b, 0xec}};
    for (uint64_t at = address;
         code->machine == EM_X86_64 && address - at < MAX_PROLOGUE_DISTANCE;) {
        struct bytes bytes = code->bytes_at(code->context, --at);
        if (!bytes.size)
            break;
        for (size_t i = 0; i < ARRAY_SIZE(spellings) && bytes.size >= sizeof(spellings[i]); i++)
            if (memcmp(bytes.data, spellings[i], sizeof(spellings[i])) == 0)
                return at;
    }
    return 0;
}

static bool derive_from_entry(const struct code_source *code, uint64_t address, bool is_caller,
                              bool by_frame_register, struct frame_recipe *recipe)
{
    const struct calling_convention *convention = calling_convention_of(code->machine);
    unsigned anchor = by_frame_register ? convention->frame_register : convention->stack_register;
    uint64_t function = code_function_at(code, address - is_caller);
    uint64_t entry = function ?: by_frame_register ? prologue_before(code, address) : 0;
    if (!entry)
        return false;
    OWNED(walk) struct code_walk walk;
    walk_start(&walk, code, entry);
    bool is_found = false, has_frame = false, keeps_depth = false;
    while (walk_next(&walk)) {
        bool is_there = is_caller ? walk.path.address + walk.effect.size == address
                                  : walk.path.address == address;
        if (is_there && is_caller)
            code_path_call(&walk.path);
        if (is_there) {
            keeps_depth = is_caller && __builtin_popcountll(walk.path.call_depths) == 1;
            is_found = recipe_from_entry(&walk.path, anchor, recipe);
            break;
        }
        /* No path is known into the cases of a switch, but they have the frame of its jump. */
        if (!has_frame && function && is_indirect_jump(&walk.effect) &&
            code_function_at(code, walk.path.address) == function) {
            is_found = recipe_from_entry(&walk.path, anchor, recipe);
            has_frame = is_found && code_path_stack(&walk.path).offsets[0];
        }
    }
    /* A path that ran on into a later function would have made its calls at two depths. */
    recipe->is_sure = function || keeps_depth;
    return is_found;
}

bool frame_recipe_derive(const struct code_source *code, uint64_t address, bool is_caller,
                         enum recipe_kind kind, struct frame_recipe *recipe)
{
    return kind == RECIPE_TO_RETURN ? derive_to_return(code, address, is_caller, recipe)
                                    : derive_from_entry(code, address, is_caller,
                                                        kind == RECIPE_BY_FRAME_REGISTER, recipe);
}
