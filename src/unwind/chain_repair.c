#include "unwind/chain_repair.h"

#include "unwind/frame_record.h"
#include "unwind/frame_step.h"

enum { MAX_ADDED_CALLERS = 128, ARM64_PERF_LINK_REGISTER = 30 };

/* Moves the cursor past the chain's first user address, and gives that. 0 if there is none. */
static uint64_t take_until_leaf(struct cursor *chain)
{
    while (cursor_left(chain))
        if (cursor_u64(chain) == (uint64_t)PERF_CONTEXT_USER)
            return cursor_u64(chain);
    return 0;
}

static void append_words(u64_vector *words, struct cursor from, const uint8_t *until)
{
    while (from.at < until && cursor_left(&from))
        vector_push(words, cursor_u64(&from));
}

/* arm64 puts a return address in a register, and a leaf need not store it. */
static bool link_is_caller(struct step_caches *caches, const struct unwind_frame *frame,
                           uint64_t link)
{
    struct process_code code;
    frame_find_code(caches, frame, frame->state.pc, &code);
    if (!code.object)
        return false;
    if (frame_kind_of(caches, frame) == FRAME_LACKS_RECORD) {
        const struct unwind_rule *rule =
            rule_at(&caches->rules,
                    (struct location){code.mapping->module, frame->state.pc + code.mapping->bias},
                    EM_AARCH64);
        if (rule && !rule_saves(rule, ARM64_PERF_LINK_REGISTER))
            return landing_at(caches, frame, link) != LANDING_NOWHERE;
    }
    /* After a call of its own, the register points into the function itself. */
    struct process_code linked;
    frame_find_code(caches, frame, link - 1, &linked);
    uint64_t function = code_function_at(&code.source, code.address);
    return function &&
           !(linked.object == code.object &&
             code_function_at(&linked.source, linked.address) == function) &&
           call_reach(caches, frame, &code, link) != REACH_NEVER;
}

static bool add_linked_caller(struct step_caches *caches, const struct unwind_frame *frame,
                              struct cursor callers, u64_vector *words, struct chain_repair *repair)
{
    const struct address_space *space = frame->process->space;
    if (!frame_knows(&frame->state, ARM64_PERF_LINK_REGISTER))
        return false;
    uint64_t link =
        address_without_signature(space, frame->state.registers[ARM64_PERF_LINK_REGISTER]);
    bool is_listed = link == address_without_signature(space, cursor_u64(&callers));
    if (!is_listed && !link_is_caller(caches, frame, link))
        return false;
    repair->sound_frames = 1;
    if (!is_listed)
        vector_push(words, link);
    return !is_listed;
}

/* Unwinds the top of the stack, up to the function whose record the kernel started from. */
static bool add_unwound_callers(struct step_caches *caches, struct unwind_frame *frame,
                                u64_vector *words, struct chain_repair *repair)
{
    const struct architecture *architecture = frame->state.architecture;
    uint64_t record = frame->state.registers[architecture->frame_register];
    size_t start = words->count;
    enum stack_end end;
    for (; repair->sound_frames < MAX_ADDED_CALLERS; repair->sound_frames++) {
        enum frame_kind kind = frame_kind_of(caches, frame);
        bool holds_record = frame_knows(&frame->state, architecture->frame_register) &&
                            frame->state.registers[architecture->frame_register] == record;
        if (holds_record && kind == FRAME_HAS_RECORD)
            return words->count > start;
        bool has_stepped = frame_step(caches, frame, &end);
        /* The kernel's callers are worth more than none, even if some may be missing. */
        if (holds_record &&
            (has_stepped ? frame_stack_pointer(&frame->state) > record && kind != FRAME_LACKS_RECORD
                         : end != STACK_WHOLE))
            return words->count > start;
        repair->has_root = !has_stepped && end == STACK_WHOLE;
        if (!has_stepped)
            break;
        if (frame->was_interrupted)
            vector_push(words, (uint64_t)PERF_CONTEXT_USER);
        vector_push(words, frame->state.pc);
    }
    repair->has_ended = true;
    return true;
}

bool chain_add_callers(struct step_caches *caches, const char *arch, const struct process *process,
                       const struct sample_record *sample, struct cursor chain, u64_vector *words,
                       struct chain_repair *repair)
{
    struct frame_state state;
    bool has_stack = frame_state_init(&state, arch, sample) && sample->stack.size;
    struct cursor callers = chain;
    uint64_t leaf = take_until_leaf(&callers);
    if (!leaf || !state.architecture || (state.pc && state.pc != leaf) || is_context_marker(leaf))
        return false;
    state.pc = leaf;
    struct unwind_frame frame = frame_first(&state, process, sample);
    size_t start = words->count;
    append_words(words, chain, callers.at);
    bool has_added = state.architecture->link_register
                         ? add_linked_caller(caches, &frame, callers, words, repair)
                         : has_stack && add_unwound_callers(caches, &frame, words, repair);
    if (!has_added)
        words->count = start;
    else if (!repair->has_ended)
        append_words(words, callers, callers.end);
    return has_added;
}
