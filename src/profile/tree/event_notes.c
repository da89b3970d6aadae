#include "profile/tree/event_notes.h"

#include "base/notes.h"
#include "profile/tree/coverage.h"

void sampled_events(const struct profile *profile, u32_vector *events)
{
    for (uint32_t index = 0; index < profile->events.count; index++)
        if (profile->events.items[index].weight.samples)
            vector_push(events, index);
}

bool is_new_subject(struct intern_table *subjects, const char *note)
{
    const char *subject = note + strspn(note, "0123456789.");
    size_t known = subjects->values.count;
    return intern(subjects, subject, strcspn(subject, " ")) > known;
}

static void note_stacks(const struct profile_event *event, struct note_options options,
                        string_vector *notes)
{
    uint64_t periods[STACK_END_KINDS];
    memcpy(periods, event->period_by_end, sizeof(periods));
    periods[STACK_WHOLE] += options.counts_hidden ? event->hidden.period : 0;
    note_cut_stacks(notes, options.stack_dump_size, periods);
}

void event_note_names(const struct functions *functions, uint32_t event, bool counts_hidden,
                      string_vector *notes)
{
    /* Coverage counts all samples alike, so it gets this event's with their periods as counts. */
    struct profile part = *functions->profile;
    struct functions part_functions = *functions;
    part_functions.profile = &part;
    memset(&part.buckets, 0, sizeof(part.buckets));
    vector_each(bucket, &functions->profile->buckets)
        if (bucket_event(functions->profile, bucket) == event)
            vector_push(
                &part.buckets,
                {bucket->labels, bucket->stack, {bucket->weight.period, bucket->weight.period}});
    uint64_t hidden = counts_hidden ? part.events.items[event].hidden.period : 0;
    if (hidden && part.buckets.count)
        vector_push(&part.buckets, {part.buckets.items->labels, 0, {hidden, hidden}});
    OWNED(coverage) struct coverage coverage;
    coverage_measure(&coverage, &part_functions);
    vector_free(&part.buckets);
    coverage_add_notes(&coverage, notes);
}

void events_add_notes(const struct functions *functions, const u32_vector *events,
                      struct note_options options, string_vector *notes)
{
    OWNED(intern) struct intern_table subjects = {0};
    vector_each(index, events) {
        const struct profile_event *event = &functions->profile->events.items[*index];
        OWNED(strings) string_vector own = {0}, of_names = {0};
        note_stacks(event, options, &own);
        if (!options.skips_names)
            event_note_names(functions, *index, options.counts_hidden, &of_names);
        /* These are long, and their cause is the same for every event. */
        vector_each(note, &of_names)
            if (is_new_subject(&subjects, *note) || index == events->items)
                vector_push(&own, TAKE(*note));
        vector_each(note, &own)
            note_add(notes, "%s%s%s", events->count > 1 ? event->event->name : "",
                     events->count > 1 ? ": " : "", *note);
    }
}
