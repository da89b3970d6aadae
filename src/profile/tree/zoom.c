#include "profile/tree/zoom.h"

static uint64_t key_of_text(const char *text, uint64_t salt)
{
    uint64_t parts[] = {hash_bytes(text, strlen(text)), salt};
    return hash_bytes(parts, sizeof(parts)) ?: 1;
}

uint64_t label_key(const struct label *label)
{
    /* A JIT's function has many addresses, and any of them may be the label's. */
    bool is_jit = label->module && label->module->kind == MODULE_JIT;
    uint64_t parts[] = {(uintptr_t)label->module, label->is_inlined,
                        is_jit ? 0 : label->place.start};
    return key_of_text(label->name, hash_bytes(parts, sizeof(parts)));
}

uint64_t object_key(const struct label *label)
{
    return key_of_text(label_object(label), 0);
}

uint64_t thread_key(const struct profile *profile, uint32_t context)
{
    const struct context *thread = &profile->contexts.items[context];
    return key_of_text(intern_get(&profile->comms, thread->comm), (uint32_t)thread->tid);
}

uint32_t label_with_key(const struct labels *labels, uint64_t key)
{
    for (uint32_t id = 1; key && id < labels->all.count; id++)
        if (label_key(&labels->all.items[id]) == key)
            return id;
    return 0;
}

/* By stack id. To be freed. */
static bool *stacks_with(const struct labels *labels, uint32_t label)
{
    const struct profile *profile = labels->profile;
    bool *has = xcalloc(profile->stacks.count, sizeof(*has));
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        const struct frame_labels *frame = &labels->frames.items[profile->stacks.items[id].frame];
        has[id] = has[profile->stacks.items[id].caller] || frame->function == label;
        for (uint32_t i = 0; i < frame->inlined_count; i++)
            has[id] |= labels->inlined.items[frame->first_inlined + i] == label;
    }
    return has;
}

void zoomed_build(struct zoomed *part, const struct labels *whole, uint32_t event, struct zoom zoom,
                  bool with_inlined)
{
    const struct profile *profile = whole->profile;
    *part = (struct zoomed){.profile = *profile, .labels = *whole};
    part->labels.profile = &part->profile;
    memset(&part->profile.buckets, 0, sizeof(part->profile.buckets));
    memset(&part->labels.frames, 0, sizeof(part->labels.frames));
    vector_append(&part->labels.frames, whole->frames.items, whole->frames.count);
    vector_each(frame, &part->labels.frames)
        frame->inlined_count = with_inlined ? frame->inlined_count : 0;

    OWNED(free)
    bool *has_function =
        zoom.function ? stacks_with(whole, label_with_key(whole, zoom.function)) : NULL;
    vector_each(bucket, &profile->buckets) {
        if (bucket_event(profile, bucket) != event ||
            (has_function && !has_function[bucket->stack]) ||
            (zoom.thread && thread_key(profile, bucket->context) != zoom.thread) ||
            (zoom.object &&
             object_key(frame_function(whole, bucket_leaf(profile, bucket))) != zoom.object))
            continue;
        vector_push(&part->profile.buckets, *bucket);
        weight_add(&part->weight, bucket->weight);
    }
    table_build(&part->functions, &part->labels, event, &(struct sort_keys){{SORT_SYMBOL}, 1});
}

void zoomed_cleanup(struct zoomed *part)
{
    table_cleanup(&part->functions);
    vector_free(&part->labels.frames);
    vector_free(&part->profile.buckets);
}
