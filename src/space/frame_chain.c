#include "space/frame_chain.h"

#include "base/text.h"
#include "space/frame_step.h"

enum { MAX_ADDED_CALLERS = 128, ARM64_PERF_LINK_REGISTER = 30 };

enum frame_kind {
    FRAME_UNKNOWN = 1, /* there is no CFI for it */
    FRAME_HAS_RECORD,
    FRAME_LACKS_RECORD,
    FRAME_IS_ROOT,
};

static const struct register_rule *saved_at(const struct unwind_rule *rule, unsigned number)
{
    for (const struct register_rule *saved = rule->registers; saved < rule->registers + rule->count;
         saved++)
        if (saved->number == number && saved->source == SOURCE_AT_OFFSET)
            return saved;
    return NULL;
}

static bool has_frame_record(const struct elf_file *file, const struct unwind_rule *rule)
{
    const struct calling_convention *convention = calling_convention_of(file->machine);
    if (rule->is_signal_frame)
        return false;
    /* Go keeps a frame pointer in every function that has a frame, but its CFI does not tell. */
    if (file->is_go)
        return rule->cfa.operand >
               (convention->link_register == NO_REGISTER ? convention->word_size : 0);
    if (rule->cfa.source != SOURCE_REGISTER)
        return rule->count > 1; /* a realigned stack has a record, and a PLT stub none */
    if (convention->link_register == NO_REGISTER)
        return rule->cfa.number == convention->frame_register;
    const struct register_rule *frame = saved_at(rule, convention->frame_register),
                               *link = saved_at(rule, convention->link_register);
    return frame && link && link->operand == frame->operand + convention->word_size;
}

static enum frame_kind judge_frame(struct location location)
{
    uint64_t address;
    struct unwind_rule rule;
    struct object *object = location_object(location, &address);
    if (!object || !architecture_of_machine(object_file(object)->machine))
        return FRAME_UNKNOWN;
    enum go_role role = go_role_at(object, address);
    if (role != GO_ORDINARY || !object_unwind_rule(object, address, &rule))
        return role == GO_ROOT ? FRAME_IS_ROOT : FRAME_UNKNOWN;
    if (rule.is_outermost)
        return FRAME_IS_ROOT;
    return has_frame_record(object_file(object), &rule) ? FRAME_HAS_RECORD : FRAME_LACKS_RECORD;
}

static enum frame_kind kind_at(struct step_caches *caches, struct location location)
{
    if (!may_have_rule(location))
        return FRAME_UNKNOWN;
    uint32_t *kind = map_slot(&caches->frame_kinds, rule_key(location));
    return *kind = *kind ?: judge_frame(location);
}

static enum frame_kind kind_of(struct step_caches *caches, const struct frame *frame)
{
    const struct mapping *mapping = address_space_find(frame->process->space, frame_address(frame));
    return mapping ? kind_at(caches, (struct location){mapping->module,
                                                       frame_address(frame) + mapping->bias})
                   : FRAME_UNKNOWN;
}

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
static bool link_is_caller(struct step_caches *caches, const struct frame *frame, uint64_t link)
{
    struct process_code code;
    frame_find_code(caches, frame, frame->state.pc, &code);
    if (!code.object)
        return false;
    if (kind_of(caches, frame) == FRAME_LACKS_RECORD) {
        const struct unwind_rule *rule =
            rule_at(&caches->rules,
                    (struct location){code.mapping->module, frame->state.pc + code.mapping->bias},
                    EM_AARCH64);
        if (rule && !saved_at(rule, ARM64_PERF_LINK_REGISTER))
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

static bool add_linked_caller(struct step_caches *caches, const struct frame *frame,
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
static bool add_unwound_callers(struct step_caches *caches, struct frame *frame, u64_vector *words,
                                struct chain_repair *repair)
{
    const struct architecture *architecture = frame->state.architecture;
    uint64_t record = frame->state.registers[architecture->frame_register];
    size_t start = words->count;
    enum stack_end end;
    for (; repair->sound_frames < MAX_ADDED_CALLERS; repair->sound_frames++) {
        enum frame_kind kind = kind_of(caches, frame);
        bool holds_record = frame_knows(&frame->state, architecture->frame_register) &&
                            frame->state.registers[architecture->frame_register] == record;
        if (holds_record && kind == FRAME_HAS_RECORD)
            return words->count > start;
        bool has_stepped = frame_step(caches, frame, &end);
        /* The kernel's callers are worth more than none, even if some may be missing. */
        if (holds_record &&
            (has_stepped ? frame_stack_pointer(&frame->state) > record && kind == FRAME_UNKNOWN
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

bool frame_chain_repair(struct step_caches *caches, const char *arch, const struct process *process,
                        const struct sample *sample, struct cursor chain, u64_vector *words,
                        struct chain_repair *repair)
{
    struct frame_state state;
    bool has_stack = frame_state_init(&state, arch, sample) && sample->stack.size;
    struct cursor callers = chain;
    uint64_t leaf = take_until_leaf(&callers);
    if (!leaf || !state.architecture || (state.pc && state.pc != leaf) || is_context_marker(leaf))
        return false;
    state.pc = leaf;
    struct frame frame = frame_first(&state, process, sample);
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

/* Where the C library calls main or a thread's function, nothing of the program's lies further out.
 */
static bool starts_thread(struct process_code *code)
{
    const char *name = process_code_function(code), *library = code->mapping->module->name;
    if (*name)
        return text_equal(name, "main") || text_equal(name, "start_thread") ||
               text_starts(name, "__libc_start_");
    return (text_starts(library, "libc.so") || text_starts(library, "libc-") ||
            text_starts(library, "libpthread")) &&
           process_code_decodes(code) && code_is_dead_end(&code->source, code->address + 1);
}

/* For a caller that has CFI. */
static bool judge_root(struct step_caches *caches, const struct process *process,
                       const struct sample *sample, const struct chain_frame *caller)
{
    uint16_t machine = object_file(module_object(caller->location.module))->machine;
    struct frame frame = {{architecture_of_machine(machine), .pc = caller->address},
                          process,
                          sample,
                          .was_interrupted = false};
    struct process_code code;
    frame_find_code(caches, &frame, frame_address(&frame), &code);
    return landing_at(caches, &frame, caller->address) == LANDING_FIBER_EXIT ||
           (code.object && starts_thread(&code));
}

static bool is_root(struct step_caches *caches, const struct process *process,
                    const struct sample *sample, const struct chain_frame *frame)
{
    enum { NO = 1, YES };
    enum frame_kind kind = kind_at(caches, frame->location);
    if (kind == FRAME_IS_ROOT || kind == FRAME_UNKNOWN || !frame->is_caller)
        return kind == FRAME_IS_ROOT;
    uint32_t *verdict = map_slot(&caches->roots, rule_key(frame->location));
    *verdict = *verdict ?: judge_root(caches, process, sample, frame) ? YES : NO;
    return *verdict == YES;
}

enum stack_end frame_chain_check(struct step_caches *caches, const struct process *process,
                                 const struct sample *sample, const chain_frames *frames,
                                 const struct chain_repair *repair, size_t max_frames)
{
    const struct chain_frame *frame = frames->items, *end = frames->items + frames->count;
    while (frame < end && frame->in_kernel)
        frame++;
    if (frame == end || repair->has_root)
        return STACK_WHOLE;
    if (repair->has_ended)
        return is_root(caches, process, sample, end - 1) ? STACK_WHOLE : STACK_NO_FRAME_POINTER;
    for (frame += MIN(repair->sound_frames, (size_t)(end - frame)); frame < end; frame++) {
        enum frame_kind kind = kind_at(caches, frame->location);
        if (kind == FRAME_IS_ROOT || kind == FRAME_LACKS_RECORD)
            return is_root(caches, process, sample, frame) ? STACK_WHOLE : STACK_NO_FRAME_POINTER;
    }
    return frames->count == max_frames ? STACK_TOO_DEEP : STACK_WHOLE;
}
