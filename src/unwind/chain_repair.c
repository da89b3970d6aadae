#include "unwind/chain_repair.h"

#include "unwind/frame_record.h"
#include "unwind/frame_step.h"

enum { MAX_ADDED_CALLERS = 128, ARM64_PERF_LINK_REGISTER = 30 };

/* arm64 puts a return address in a register, and a leaf need not store it. */
static bool link_is_caller(struct step_caches *caches, const struct unwind_frame *frame,
                           uint64_t link)
{
    struct process_code code;
    frame_find_code(caches, frame, frame->state.pc, &code);
    if (!code.object)
        return false;
    if (frame_layout_of(caches, frame) == LAYOUT_LACKS_RECORD) {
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

/* `listed` is the first caller that the chain has, or 0. */
static bool add_linked_caller(struct step_caches *caches, const struct unwind_frame *frame,
                              uint64_t listed, frame_vector *added, struct chain_repair *repair)
{
    const struct address_space *space = frame->process->space;
    if (!frame_knows(&frame->state, ARM64_PERF_LINK_REGISTER))
        return false;
    uint64_t link =
        address_without_signature(space, frame->state.registers[ARM64_PERF_LINK_REGISTER]);
    bool is_listed = link == address_without_signature(space, listed);
    if (!is_listed && !link_is_caller(caches, frame, link))
        return false;
    repair->sound_frames = 1;
    if (!is_listed)
        frames_add(added, link, true);
    return !is_listed;
}

/* Unwinds the top of the stack, up to the function whose record the kernel started from. */
static bool add_unwound_callers(struct step_caches *caches, struct unwind_frame *frame,
                                frame_vector *added, struct chain_repair *repair)
{
    const struct architecture *architecture = frame->state.architecture;
    uint64_t record = frame->state.registers[architecture->frame_register];
    enum stack_end end;
    for (; repair->sound_frames < MAX_ADDED_CALLERS; repair->sound_frames++) {
        enum frame_layout layout = frame_layout_of(caches, frame);
        bool holds_record = frame_knows(&frame->state, architecture->frame_register) &&
                            frame->state.registers[architecture->frame_register] == record;
        if (holds_record && layout == LAYOUT_HAS_RECORD)
            return added->count;
        bool has_stepped = frame_step(caches, frame, &end);
        /* The kernel's callers are worth more than none, even if some may be missing. */
        if (holds_record && (has_stepped ? frame_stack_pointer(&frame->state) > record &&
                                               layout != LAYOUT_LACKS_RECORD
                                         : end != STACK_WHOLE))
            return added->count;
        repair->has_root = !has_stepped && end == STACK_WHOLE;
        if (!has_stepped)
            break;
        frames_add(added, frame->state.pc, !frame->was_interrupted);
    }
    repair->has_ended = true;
    return true;
}

void chain_add_callers(struct step_caches *caches, const char *arch, const struct process *process,
                       const struct sample_record *sample, struct stack *stack,
                       frame_vector *scratch, struct chain_repair *repair)
{
    frame_vector *frames = &stack->frames;
    struct frame_state state;
    bool has_dump = frame_state_init(&state, arch, sample) && sample->stack.size;
    size_t callers = frames_find_user(frames, 0) + 1;
    uint64_t leaf = callers <= frames->count ? frames->items[callers - 1].address : 0;
    if (!leaf || !state.architecture || (state.pc && state.pc != leaf))
        return;
    state.pc = leaf;
    struct unwind_frame frame = frame_first(&state, process, sample);
    bool has_caller = callers < frames->count && frames->items[callers].is_caller;
    uint64_t listed = has_caller ? frames->items[callers].address : 0;
    scratch->count = 0;
    if (!(state.architecture->link_register
              ? add_linked_caller(caches, &frame, listed, scratch, repair)
              : has_dump && add_unwound_callers(caches, &frame, scratch, repair)))
        return;
    if (repair->has_ended)
        stack->end = STACK_WHOLE;
    else
        vector_append(scratch, frames->items + callers, frames->count - callers);
    frames->count = callers;
    vector_append(frames, scratch->items, scratch->count);
}
