#include "unwind/jit_frames.h"

#include "base/text.h"

/* Unused slots of a frame hold old return addresses. A known runtime lets us tell those apart. */
enum runtime {
    RUNTIME_UNKNOWN = 1,
    RUNTIME_V8,      /* every function has a frame record */
    RUNTIME_HOTSPOT, /* every function saves the frame register, but may not point it there */
};

/* Opening a file may mean copying or fetching it, so most libraries are passed over by name. */
static bool may_be_runtime(const struct module *module)
{
    const char *name = module->name;
    return module_is_file(module) && (!strstr(name, ".so") || text_starts(name, "libjvm") ||
                                      text_starts(name, "libnode") || text_starts(name, "libv8"));
}

static bool exports(const struct mapping *mapping, const char *name)
{
    struct object *object = may_be_runtime(mapping->module) ? module_object(mapping->module) : NULL;
    struct bytes names =
        object ? elf_file_content(object_file(object), ".dynstr") : (struct bytes){0};
    return names.size && memmem(names.data, names.size, name, strlen(name));
}

static enum runtime find_runtime(const struct address_space *space)
{
    address_space_each(mapping, space) {
        if (exports(mapping, "_ZN2v87Isolate"))
            return RUNTIME_V8;
        if (exports(mapping, "gHotSpotVMStructs"))
            return RUNTIME_HOTSPOT;
    }
    return RUNTIME_UNKNOWN;
}

static enum runtime runtime_of(struct step_caches *caches, const struct unwind_frame *frame,
                               const struct process_code *code)
{
    if (!process_code_is_jit(code))
        return RUNTIME_UNKNOWN;
    uint32_t *runtime = map_slot(&caches->runtimes, code->mapping->module->id);
    return *runtime = *runtime ?: find_runtime(frame->process->space);
}

bool jit_always_has_records(struct step_caches *caches, const struct unwind_frame *frame,
                            const struct process_code *code)
{
    return runtime_of(caches, frame, code) == RUNTIME_V8;
}

bool jit_is_hotspot(struct step_caches *caches, const struct unwind_frame *frame,
                    const struct process_code *code)
{
    return runtime_of(caches, frame, code) == RUNTIME_HOTSPOT;
}

/* After a call of its own, a function's link register points into the function itself. */
static bool link_may_be_caller(const struct step_caches *caches, const struct unwind_frame *frame,
                               const struct process_code *code, uint64_t recorded_caller)
{
    const struct frame_state *state = &frame->state;
    unsigned link_register = state->architecture->link_register;
    if (!link_register || !frame->was_interrupted)
        return false;
    if (!frame_knows(state, link_register))
        return true;
    uint64_t link =
        address_without_signature(frame->process->space, state->registers[link_register]);
    if (link == recorded_caller)
        return false;
    /* A JIT that still runs has not written all of its names, but its code can be read. */
    struct module *jit = frame->process->jit;
    if (!process_code_is_jit(code) || !jit || caches->code.read_live)
        return true;
    return location_symbol(jit_location(jit, link - 1, frame->sample->time)).start !=
           location_symbol(jit_location(jit, state->pc, frame->sample->time)).start;
}

static bool may_be_return_address(struct step_caches *caches, const struct unwind_frame *frame,
                                  uint64_t word)
{
    if (frame->state.architecture->link_register)
        word = address_without_signature(frame->process->space, word);
    enum landing landing = landing_at(caches, frame, word);
    /* An adapter between calling conventions may leave a copy of the frame's own address. */
    return landing != LANDING_NOWHERE && landing != LANDING_FIBER_EXIT && word != frame->state.pc;
}

bool frame_record_may_skip_callers(struct step_caches *caches, const struct unwind_frame *frame,
                                   const struct process_code *code, uint64_t recorded_caller)
{
    struct frame_state state = frame->state;
    enum runtime runtime = runtime_of(caches, frame, code);
    uint64_t top = frame_stack_pointer(&state), word_size = state.architecture->word_size,
             record = state.registers[state.architecture->frame_register], below = 0, word;
    /* Before its record stands, a function of V8's has pushed at most the frame register. */
    uint64_t end =
        runtime == RUNTIME_V8 ? MIN(record, top + 2 * word_size * frame->was_interrupted) : record;
    for (uint64_t at = top; at < end; at += word_size, below = word) {
        if (!frame_read(&state, at, &word))
            return true;
        bool may_be_live =
            runtime == RUNTIME_UNKNOWN || below == record || (at == top && frame->was_interrupted);
        if (may_be_live && may_be_return_address(caches, frame, word))
            return true;
    }
    return link_may_be_caller(caches, frame, code, recorded_caller);
}
