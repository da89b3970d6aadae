#include "unwind/chain_check.h"

#include "base/text.h"
#include "unwind/frame_record.h"

static struct unwind_frame frame_of(const struct checked_chain *chain, const struct frame *link)
{
    struct object *object =
        module_is_jit(link->location.module) ? NULL : module_object(link->location.module);
    const struct architecture *architecture =
        object ? architecture_of_machine(object_file(object)->machine) : NULL;
    bool is_arm64 = chain->arch && text_equal(chain->arch, "aarch64");
    return (struct unwind_frame){
        {architecture ?: architecture_of_machine(is_arm64 ? EM_AARCH64 : EM_X86_64),
         .pc = link->address},
        chain->process,
        chain->sample,
        .was_interrupted = !link->is_caller};
}

static enum frame_layout layout_of(const struct checked_chain *chain, const struct frame *link)
{
    if (module_is_unknown(link->location.module))
        return LAYOUT_UNKNOWN;
    enum frame_layout layout = may_have_rule(link->location)
                                   ? map_get(&chain->caches->frame_layouts,
                                             frame_layout_key(link->location, link->is_caller))
                                   : 0;
    if (layout)
        return layout;
    struct unwind_frame frame = frame_of(chain, link);
    return frame_layout_of(chain->caches, &frame);
}

/* Nothing of the program's lies beyond main, or the C library's call of a thread's function. */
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

static bool is_thread_start(const struct checked_chain *chain, const struct frame *link)
{
    enum { NO = 1, YES };
    if (!link->is_caller || frame_in_kernel(link) || !module_is_file(link->location.module))
        return false;
    uint32_t *verdict = map_slot(&chain->caches->roots, rule_key(link->location));
    if (!*verdict) {
        struct unwind_frame frame = frame_of(chain, link);
        struct process_code code;
        frame_find_code(chain->caches, &frame, frame_address(&frame), &code);
        *verdict = code.object && starts_thread(&code) ? YES : NO;
    }
    return *verdict == YES;
}

/* For the frame at which a chain stops being trustworthy. */
static enum stack_end end_at(const struct checked_chain *chain, const struct frame *link)
{
    return is_thread_start(chain, link) || (link->is_caller && is_thread_start(chain, link - 1))
               ? STACK_WHOLE
               : STACK_NO_FRAME_POINTER;
}

enum stack_end chain_check(const struct checked_chain *chain, frame_vector *frames)
{
    const struct frame *link = frames->items, *end = frames->items + frames->count;
    while (link < end && frame_in_kernel(link))
        link++;
    if (link == end || chain->repair.has_root)
        return STACK_WHOLE;
    if (chain->repair.has_ended)
        return end_at(chain, end - 1);
    enum frame_layout callee = LAYOUT_UNKNOWN;
    bool lacks_file = false;
    for (link += MIN(chain->repair.sound_frames, (size_t)(end - link)); link < end; link++) {
        enum frame_layout layout = layout_of(chain, link);
        if (layout == LAYOUT_IS_FIBER_EXIT ||
            (!link->address && callee == LAYOUT_HAS_RECORD && link + 1 == end)) {
            frames->count = (size_t)(link - frames->items);
            return STACK_WHOLE;
        }
        if (layout == LAYOUT_IS_ROOT || layout == LAYOUT_LACKS_RECORD)
            return layout == LAYOUT_IS_ROOT ? STACK_WHOLE : end_at(chain, link);
        lacks_file |= layout == LAYOUT_UNCHECKED;
        callee = layout;
    }
    if (frames->count == chain->max_frames)
        return STACK_TOO_DEEP;
    return lacks_file ? STACK_WHOLE : end_at(chain, end - 1);
}
