#include "perfdata/tracepoints.h"

#include "base/lines.h"

enum { MAGIC_SIZE = 10 };

static struct bytes sized_text(struct cursor *data, size_t size_bytes)
{
    return cursor_bytes(data, cursor_uint(data, size_bytes));
}

/* A format starts with "name: NAME" and "ID: NUMBER". To be freed. */
static char *value_in_line(struct bytes format, int number)
{
    struct cursor text = cursor_over(format, false);
    struct line line;
    for (int at = 0; line_next(&text, &line); at++) {
        line_word(&line.text);
        if (at == number)
            return xstrndup((const char *)line.text.at, cursor_left(&line.text));
    }
    return xstrdup("");
}

static void read_formats(struct tracepoints *tracepoints, struct cursor *data, const char *system)
{
    for (uint32_t left = cursor_u32(data); left && !data->failed; left--) {
        struct tracepoint tracepoint = {.system = system, .format = sized_text(data, 8)};
        OWNED(free) char *id = value_in_line(tracepoint.format, 1);
        if (text_to_u64(id, &tracepoint.id))
            vector_push(&tracepoints->all, tracepoint);
    }
}

DEFINE_ORDER(by_id, struct tracepoint, id)

static void read_tracing_data(struct tracepoints *tracepoints, struct cursor data)
{
    cursor_take(&data, MAGIC_SIZE);
    cursor_string(&data); /* version */
    tracepoints->big_endian = data.big_endian = cursor_u8(&data);
    tracepoints->long_size = cursor_u8(&data);
    tracepoints->page_size = cursor_u32(&data);
    for (int ring_header = 0; ring_header < 2; ring_header++) {
        cursor_string(&data);
        sized_text(&data, 8);
    }
    read_formats(tracepoints, &data, "ftrace");
    for (uint32_t left = cursor_u32(&data); left && !data.failed; left--)
        read_formats(tracepoints, &data, cursor_string(&data));
    sized_text(&data, 4); /* kallsyms, which perf leaves empty */
    tracepoints->constant_strings = sized_text(&data, 4);
    vector_sort(&tracepoints->all, by_id);
}

struct tracepoints *tracepoints_load(struct header *header)
{
    size_t size = header->tracing_data.count;
    if (!size)
        return NULL;
    struct tracepoints *tracepoints = xcalloc(1, sizeof(*tracepoints));
    tracepoints->data = xmemdup(header->tracing_data.items, size); /* a pipe may replace it */
    read_tracing_data(tracepoints, cursor_over((struct bytes){tracepoints->data, size}, false));
    vector_each(slot, &header->events) {
        struct event *event = *slot;
        const struct tracepoint *tracepoint = tracepoints_find(tracepoints, &event->attr);
        if (!tracepoint || !text_starts(event->name, "tracepoint-"))
            continue;
        OWNED(free) char *name = value_in_line(tracepoint->format, 0);
        event_rename(event, xformat("%.256s:%.256s", tracepoint->system, name));
    }
    return tracepoints;
}

void tracepoints_free(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    vector_free(&tracepoints->all);
    free(tracepoints->data);
    free(tracepoints);
}

const struct tracepoint *tracepoints_find(const struct tracepoints *tracepoints,
                                          const struct perf_event_attr *attr)
{
    if (!tracepoints || attr->type != PERF_TYPE_TRACEPOINT)
        return NULL;
    size_t rank = vector_rank(&tracepoints->all, id, attr->config);
    const struct tracepoint *found = rank ? &tracepoints->all.items[rank - 1] : NULL;
    return found && found->id == attr->config ? found : NULL;
}
