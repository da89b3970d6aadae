#include "unwind/frame_guess.h"

#include "unwind/jit_frames.h"

struct guess {
    struct step_caches *caches;
    const struct unwind_frame *frame;
    struct process_code *code;
    struct frame_state start; /* the frame's */
    struct unwind_frame *caller;
    struct frame_state failure; /* of the first sure recipe that lacked something */
};

/* How well the code bears out the step to the caller's state. */
static enum reach check_step(const struct guess *guess)
{
    struct frame_state *state = &guess->caller->state;
    if (state->architecture->link_register)
        state->pc = address_without_signature(guess->frame->process->space, state->pc);
    /* Only an interrupted leaf has no frame at all. */
    if (frame_stack_pointer(state) <
        frame_stack_pointer(&guess->start) + !guess->frame->was_interrupted)
        return REACH_NEVER;
    enum reach reach = call_reach(guess->caches, guess->frame, guess->code, state->pc);
    return reach == REACH_NEVER && address_space_find(guess->frame->process->space, state->pc) &&
                   go_role_at(guess->code->object, guess->code->address) == GO_INJECTED
               ? REACH_POSSIBLE
               : reach;
}

static bool has_frame_size(const struct frame_state *state, const struct frame_recipe *recipe)
{
    return recipe->has_frame_size &&
           state->registers[state->architecture->frame_register] - frame_stack_pointer(state) ==
               (uint64_t)recipe->frame_size;
}

static bool follow_recipe(struct guess *guess, enum recipe_kind kind)
{
    const struct frame_recipe *recipe =
        recipe_at(guess->caches, guess->code, !guess->frame->was_interrupted, kind);
    if (!recipe)
        return false;
    struct frame_state *state = &guess->caller->state;
    *state = guess->start;
    bool is_sure = recipe->is_sure || has_frame_size(state, recipe);
    if (frame_apply_recipe(state, recipe)) {
        enum reach reach = check_step(guess);
        bool holds = reach >= (is_sure ? REACH_POSSIBLE : REACH_PROVEN);
        guess->caller->is_unconfirmed = holds && reach != REACH_PROVEN && recipe->passes_call &&
                                        !process_code_is_jit(guess->code);
        return holds;
    }
    if (is_sure && !guess->failure.has_missed)
        guess->failure = *state;
    return false;
}

static bool is_in_plt(const struct process_code *code)
{
    if (code->object)
        vector_each(section, &object_file(code->object)->sections)
            if (code->address - section->header.sh_addr < section->header.sh_size)
                return text_starts(section->name, ".plt") || text_equal(section->name, ".iplt");
    return false;
}

/* A stub that is not yet bound pushes two words, which its target takes off again. */
static bool leave_stub(struct guess *guess)
{
    enum { MAX_PUSHED = 2 };
    const struct architecture *architecture = guess->start.architecture;
    struct frame_state *state = &guess->caller->state;
    for (unsigned pushed = 0; pushed <= MAX_PUSHED; pushed++) {
        *state = guess->start;
        uint64_t at = frame_stack_pointer(state) + (uint64_t)pushed * architecture->word_size;
        if (!frame_read(state, at, &state->pc)) {
            guess->failure = *state;
            return false;
        }
        frame_set(state, architecture->stack_register, at + architecture->word_size);
        if (check_step(guess) >= REACH_POSSIBLE)
            return true;
    }
    return false;
}

/* False if the frame register points at no pair of a frame register and a return address. */
static bool read_frame_record(struct guess *guess)
{
    const struct architecture *architecture = guess->start.architecture;
    struct frame_state *state = &guess->caller->state;
    *state = guess->start;
    uint64_t at = state->registers[architecture->frame_register], outer;
    if (!frame_knows(state, architecture->frame_register) || at < frame_stack_pointer(state) ||
        at % architecture->word_size || !frame_read(state, at, &outer) ||
        !frame_read(state, at + architecture->word_size, &state->pc))
        return false;
    state->known = 0;
    state->stack_pointer_is_lower_bound = architecture->link_register;
    frame_set(state, architecture->frame_register, outer);
    frame_set(state, architecture->stack_register, at + UINT64_C(2) * architecture->word_size);
    return true;
}

/* The common step in JIT code. It reads none of that code. */
static bool follow_clear_frame_pointer(struct guess *guess)
{
    const struct address_space *space = guess->frame->process->space;
    struct frame_state *state = &guess->caller->state;
    if (!read_frame_record(guess))
        return false;
    if (state->architecture->link_register)
        state->pc = address_without_signature(space, state->pc);
    return !frame_record_may_skip_callers(guess->caches, guess->frame, guess->code, state->pc) &&
           (landing_at(guess->caches, guess->frame, state->pc) == LANDING_UNCHECKED ||
            check_step(guess) >= REACH_POSSIBLE);
}

static bool follow_proven_frame_pointer(struct guess *guess)
{
    return read_frame_record(guess) && check_step(guess) == REACH_PROVEN;
}

/* A callee that does not return in the usual way may also have moved the stack pointer. */
static bool trusts_stack_pointer(const struct guess *guess)
{
    const struct unwind_frame *frame = guess->frame;
    if (!frame->is_by_frame_pointer)
        return true;
    struct process_code callee;
    frame_find_code(guess->caches, frame, frame->callee_pc - !frame->callee_was_interrupted,
                    &callee);
    const struct frame_recipe *recipe =
        recipe_at(guess->caches, &callee, !frame->callee_was_interrupted, RECIPE_TO_RETURN);
    return recipe && recipe->is_sure;
}

static bool follow_instructions(struct guess *guess)
{
    if (!guess->start.architecture->link_register && is_in_plt(guess->code))
        return leave_stub(guess);
    guess->start.stack_pointer_is_lower_bound |= !trusts_stack_pointer(guess);
    for (enum recipe_kind kind = 0; kind < RECIPE_KINDS; kind++)
        if (follow_recipe(guess, kind))
            return true;
    return false;
}

bool frame_guess_caller(struct step_caches *caches, const struct unwind_frame *frame,
                        struct process_code *code, struct unwind_frame *caller)
{
    struct guess guess = {caches, frame, code, frame->state, caller, frame->state};
    bool is_jit = process_code_is_jit(code);
    caller->is_by_frame_pointer = is_jit && follow_clear_frame_pointer(&guess);
    if (caller->is_by_frame_pointer || follow_instructions(&guess))
        return true;
    caller->is_by_frame_pointer =
        (!is_jit && follow_clear_frame_pointer(&guess)) || follow_proven_frame_pointer(&guess);
    if (!caller->is_by_frame_pointer)
        caller->state = guess.failure;
    return caller->is_by_frame_pointer;
}
