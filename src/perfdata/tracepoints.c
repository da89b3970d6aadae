#include "perfdata/tracepoints.h"

#include "base/pack.h"

#include <traceevent/event-parse.h>

enum { MAGIC_SIZE = 10 };

struct tracepoints {
    struct tep_handle *parser;
    struct trace_seq text;
    byte_vector padded;
};

static struct bytes sized_text(struct cursor *data, size_t size_bytes)
{
    return cursor_bytes(data, cursor_uint(data, size_bytes));
}

static void parse_formats(struct tep_handle *parser, struct cursor *data, const char *system)
{
    for (uint32_t left = cursor_u32(data); left && !data->failed; left--) {
        struct bytes format = sized_text(data, 8);
        if (format.size)
            tep_parse_event(parser, (const char *)format.data, format.size, system);
    }
}

static void parse_tracing_data(struct tep_handle *parser, struct cursor data)
{
    cursor_take(&data, MAGIC_SIZE);
    cursor_string(&data); /* version */
    data.big_endian = cursor_u8(&data);
    tep_set_file_bigendian(parser, data.big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    tep_set_local_bigendian(parser, TEP_LITTLE_ENDIAN);
    tep_set_long_size(parser, cursor_u8(&data));
    tep_set_page_size(parser, (int)cursor_u32(&data));
    for (int ring_header = 0; ring_header < 2; ring_header++) {
        cursor_string(&data);
        sized_text(&data, 8);
    }
    parse_formats(parser, &data, "ftrace");
    for (uint32_t left = cursor_u32(&data); left && !data.failed; left--)
        parse_formats(parser, &data, cursor_string(&data));
    sized_text(&data, 4); /* kallsyms, which perf leaves empty */
    struct bytes strings = sized_text(&data, 4);
    if (strings.size) {
        OWNED(free) char *text = xstrndup((const char *)strings.data, strings.size);
        tep_parse_printk_formats(parser, text);
    }
}

struct tracepoints *tracepoints_load(struct header *header)
{
    if (!header->tracing_data.count)
        return NULL;
    struct tracepoints *tracepoints = xcalloc(1, sizeof(*tracepoints));
    tep_set_loglevel(TEP_LOG_NONE);
    tracepoints->parser = checked(tep_alloc());
    trace_seq_init(&tracepoints->text);
    parse_tracing_data(
        tracepoints->parser,
        cursor_over((struct bytes){header->tracing_data.items, header->tracing_data.count}, false));
    vector_each(slot, &header->events) {
        struct event *event = *slot;
        if (event->attr.type != PERF_TYPE_TRACEPOINT || !text_starts(event->name, "tracepoint-"))
            continue;
        const struct tep_event *format =
            tep_find_event(tracepoints->parser, (int)event->attr.config);
        if (format)
            replace_string(&event->name, xformat("%s:%s", format->system, format->name));
    }
    return tracepoints;
}

void tracepoints_free(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    tep_free(tracepoints->parser);
    trace_seq_destroy(&tracepoints->text);
    vector_free(&tracepoints->padded);
    free(tracepoints);
}

const char *tracepoints_format(struct tracepoints *tracepoints, const struct sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    if (!tracepoints || attr->type != PERF_TYPE_TRACEPOINT || sample->raw.size < 8)
        return NULL;
    /* libtraceevent follows the data's 16-bit offsets and lengths unchecked, so give it room. */
    vector_at(&tracepoints->padded, 3 << 16);
    memcpy(tracepoints->padded.items, sample->raw.data, sample->raw.size);
    struct tep_record record = {
        .data = tracepoints->padded.items, .size = (int)sample->raw.size, .cpu = sample->cpu};
    bool is_known = tep_find_event(tracepoints->parser, (int)attr->config) &&
                    tep_data_type(tracepoints->parser, &record) == (int)attr->config;
    trace_seq_reset(&tracepoints->text);
    if (is_known)
        tep_print_event(tracepoints->parser, &tracepoints->text, &record, "%s", TEP_PRINT_INFO);
    trace_seq_terminate(&tracepoints->text);
    memset(tracepoints->padded.items, 0, sample->raw.size);
    return is_known ? tracepoints->text.buffer : NULL;
}
