#include "perfdata/header.h"

void header_cleanup(struct header *header)
{
    vector_each(event, &header->events) {
        free((*event)->name);
        vector_free(&(*event)->ids);
        free(*event);
    }
    vector_free(&header->events);
    map_cleanup(&header->event_numbers);
    map_cleanup(&header->cpu_wide_ids);
    vector_each(object, &header->objects)
        free(object->path);
    vector_free(&header->objects);
    free(header->hostname);
    free(header->kernel_release);
    free(header->tool_version);
    free(header->arch);
    free(header->cpu_model);
    free(header->cpu_id);
    strings_cleanup(&header->command_line);
    vector_free(&header->tracing_data);
    run_facts_cleanup(&header->facts);
    *header = (struct header){0};
}

struct error *header_check_event_count(uint64_t count)
{
    return count > MAX_EVENTS
               ? error_new(ERROR_UNSUPPORTED, "the recording has more events than the limit of %d",
                           MAX_EVENTS)
               : NULL;
}

struct event *header_add_event(struct header *header, const struct perf_event_attr *attr)
{
    struct event event = {
        .attr = *attr, .name = attr_name(attr), .index = (uint32_t)header->events.count};
    event_decode(&event);
    vector_push(&header->events, xmemdup(&event, sizeof(event)));
    return *vector_last(&header->events);
}

struct event *header_find_event(const struct header *header, enum event_role role,
                                enum thread_state state)
{
    vector_each(event, &header->events)
        if ((*event)->role == role && (*event)->state == state)
            return *event;
    return NULL;
}

void header_add_id(struct header *header, struct event *event, uint64_t id)
{
    uint32_t *number = map_slot(&header->event_numbers, id);
    if (!*number) {
        *number = event->index + 1;
        vector_push(&event->ids, id);
    }
}

struct event *header_event_by_id(const struct header *header, uint64_t id)
{
    uint32_t number = map_get(&header->event_numbers, id);
    return number ? header->events.items[number - 1] : NULL;
}

const struct event *header_event_of(const struct header *header, const struct record *record)
{
    if (header->events.count <= 1)
        return header->events.count ? header->events.items[0] : NULL;
    /* All events of a recording keep the id in the same place. perf gives its own records id 0. */
    const struct event *first = header->events.items[0];
    uint64_t id = record_id(record, &first->attr);
    const struct event *event = id ? header_event_by_id(header, id) : first;
    return event || record->type == PERF_RECORD_SAMPLE ? event : first;
}

bool header_has_waits(const struct header *header)
{
    vector_each(event, &header->events)
        if (event_is_wait(*event))
            return true;
    return false;
}

bool header_has_unchecked_chains(const struct header *header)
{
    vector_each(word, &header->command_line)
        if (text_starts(*word, "dwarf") || text_starts(*word, "--call-graph=dwarf"))
            return false;
    return header->tool_version && !header->facts.is_by_sonde;
}

void header_add_object(struct header *header, const char *path, const struct build_id *id,
                       bool in_kernel)
{
    if (id->size)
        vector_push(&header->objects, {xstrdup(path), *id, in_kernel});
}
