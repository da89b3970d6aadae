#include "profile/tree/zoom.h"

static uint64_t key_of_text(const char *text, uint64_t salt)
{
    uint64_t parts[] = {hash_bytes(text, strlen(text)), salt};
    return hash_bytes(parts, sizeof(parts)) ?: 1;
}

uint64_t function_key(const struct function *function)
{
    /* A JIT's function has many addresses, so its address does not identify it. */
    bool is_jit = module_is_jit(function->module);
    uint64_t parts[] = {(uintptr_t)function->module, function->is_inlined,
                        is_jit ? 0 : function->symbol.start};
    return key_of_text(function->name, hash_bytes(parts, sizeof(parts)));
}

uint64_t object_key(const struct function *function)
{
    return key_of_text(function_object(function), 0);
}

uint64_t thread_key(const struct profile *profile, uint32_t labels)
{
    return key_of_text(label_text(&profile->labels, labels, LABEL_COMM),
                       label_value(&profile->labels, labels, LABEL_TID));
}

uint32_t function_with_key(const struct functions *functions, uint64_t key)
{
    for (uint32_t id = 1; key && id < functions->all.count; id++)
        if (function_key(&functions->all.items[id]) == key)
            return id;
    return 0;
}

/* By stack id. To be freed. */
static bool *stacks_with(const struct functions *functions, uint32_t function)
{
    const struct profile *profile = functions->profile;
    bool *has = xcalloc(tree_size(&profile->stacks), sizeof(*has));
    for (uint32_t id = 1; id < tree_size(&profile->stacks); id++) {
        const struct frame_functions *frame =
            &functions->frames.items[tree_key(&profile->stacks, id)];
        has[id] = has[tree_caller(&profile->stacks, id)] || frame->function == function;
        for (uint32_t i = 0; i < frame->inlined_count; i++)
            has[id] |= functions->inlined.items[frame->first_inlined + i] == function;
    }
    return has;
}

void zoomed_build(struct zoomed *part, const struct functions *whole, uint32_t event,
                  struct zoom zoom, bool with_inlined)
{
    const struct profile *profile = whole->profile;
    *part = (struct zoomed){.profile = *profile, .functions = *whole};
    part->functions.profile = &part->profile;
    memset(&part->profile.buckets, 0, sizeof(part->profile.buckets));
    memset(&part->functions.frames, 0, sizeof(part->functions.frames));
    vector_append(&part->functions.frames, whole->frames.items, whole->frames.count);
    vector_each(frame, &part->functions.frames)
        frame->inlined_count = with_inlined ? frame->inlined_count : 0;

    OWNED(free)
    bool *has_function =
        zoom.function ? stacks_with(whole, function_with_key(whole, zoom.function)) : NULL;
    vector_each(bucket, &profile->buckets) {
        if (bucket_event(profile, bucket) != event ||
            (has_function && !has_function[bucket->stack]) ||
            (zoom.thread && thread_key(profile, bucket->labels) != zoom.thread) ||
            (zoom.object &&
             object_key(frame_function(whole, bucket_leaf(profile, bucket))) != zoom.object))
            continue;
        vector_push(&part->profile.buckets, *bucket);
        weight_add(&part->weight, bucket->weight);
    }
    table_build(&part->table, &part->functions, event, &(struct sort_keys){{SORT_SYMBOL}, 1});
}

void zoomed_cleanup(struct zoomed *part)
{
    table_cleanup(&part->table);
    vector_free(&part->functions.frames);
    vector_free(&part->profile.buckets);
}
