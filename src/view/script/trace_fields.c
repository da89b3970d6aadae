#include "view/script/trace_fields.h"

#include "base/notes.h"
#include "base/pack.h"
#include "os/confined.h"

#include <sys/mman.h>
#include <traceevent/event-parse.h>

enum {
    BATCH_BYTES = 4 << 20,
    MAX_TEXT_LENGTH = 64 << 10,
    CPU_SECONDS = 2,
    MAX_BAD_FORMATS = 3,
    /* A record's 16-bit offsets and lengths may point this far. */
    RECORD_ROOM = 3 << 16,
};

/* A place in the held text where a sample's fields belong. */
struct gap {
    size_t text_at, raw_at, raw_size;
    const struct event *event;
    int cpu;
};

/* Shared with the confined process. Each text ends with a zero byte. */
struct answers {
    volatile size_t count;
    char texts[BATCH_BYTES + MAX_TEXT_LENGTH + 1];
};

struct trace_fields {
    const struct tracepoints *tracepoints;
    FILE *out, *stream;
    string_vector *notes;
    byte_vector text, raw;
    VECTOR(struct gap) gaps;
    size_t filled, written; /* of the gaps, and of the text */
    VECTOR(const struct event *) bad_events;
    struct answers *answers;
};

static bool is_given_up(const struct trace_fields *fields, const struct event *event)
{
    vector_each(bad, &fields->bad_events)
        if (*bad == event)
            return true;
    return fields->bad_events.count == MAX_BAD_FORMATS;
}

static struct tep_handle *parser_new(const struct tracepoints *tracepoints)
{
    tep_set_loglevel(TEP_LOG_NONE);
    struct tep_handle *parser = checked(tep_alloc());
    tep_set_file_bigendian(parser, tracepoints->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    tep_set_local_bigendian(parser, TEP_LITTLE_ENDIAN);
    tep_set_long_size(parser, tracepoints->long_size);
    tep_set_page_size(parser, (int)tracepoints->page_size);
    struct bytes strings = tracepoints->constant_strings;
    if (strings.size)
        tep_parse_printk_formats(parser, xstrndup((const char *)strings.data, strings.size));
    return parser;
}

static void format_gap(const struct trace_fields *fields, const struct gap *gap,
                       struct tep_handle *parser, struct trace_seq *text)
{
    static uint8_t padded[RECORD_ROOM];
    const struct tracepoint *tracepoint = tracepoints_find(fields->tracepoints, &gap->event->attr);
    int id = (int)tracepoint->id;
    if (!tep_find_event(parser, id))
        tep_parse_event(parser, (const char *)tracepoint->format.data, tracepoint->format.size,
                        tracepoint->system);
    memcpy(padded, fields->raw.items + gap->raw_at, gap->raw_size);
    struct tep_record record = {.data = padded, .size = (int)gap->raw_size, .cpu = gap->cpu};
    if (tep_find_event(parser, id) && tep_data_type(parser, &record) == id)
        tep_print_event(parser, text, &record, "%s", TEP_PRINT_INFO);
    memset(padded, 0, gap->raw_size);
}

/* In the confined process, which frees nothing. */
static void answer_gaps(void *context)
{
    const struct trace_fields *fields = context;
    struct tep_handle *parser = parser_new(fields->tracepoints);
    struct trace_seq text;
    trace_seq_init(&text);
    for (size_t i = fields->filled, used = 0; i < fields->gaps.count && used < BATCH_BYTES; i++) {
        trace_seq_reset(&text);
        if (!is_given_up(fields, fields->gaps.items[i].event))
            format_gap(fields, &fields->gaps.items[i], parser, &text);
        trace_seq_terminate(&text);
        size_t length = strnlen(text.buffer, MAX_TEXT_LENGTH);
        memcpy(fields->answers->texts + used, text.buffer, length);
        fields->answers->texts[used + length] = '\0';
        used += length + 1;
        fields->answers->count++;
    }
}

static void write_text_until(struct trace_fields *fields, size_t end)
{
    if (end > fields->written)
        fwrite(fields->text.items + fields->written, 1, end - fields->written, fields->out);
    fields->written = end;
}

/* Returns how many gaps were filled. */
static size_t take_answers(struct trace_fields *fields)
{
    char *text = fields->answers->texts;
    text[sizeof(fields->answers->texts) - 1] = '\0';
    size_t count = MIN(fields->answers->count, fields->gaps.count - fields->filled), taken = 0;
    for (size_t at = 0; taken < count && at < BATCH_BYTES; at += strlen(text + at) + 1, taken++) {
        write_text_until(fields, fields->gaps.items[fields->filled++].text_at);
        text_print(fields->out, text + at);
    }
    return taken;
}

static void write_batch(struct trace_fields *fields)
{
    while (fields->filled < fields->gaps.count) {
        const struct event *first = fields->gaps.items[fields->filled].event;
        if (is_given_up(fields, first)) {
            fields->filled++;
            continue;
        }
        fields->answers->count = 0;
        OWNED(error_free) struct error *error = run_confined(answer_gaps, fields, CPU_SECONDS);
        if (take_answers(fields))
            continue;
        vector_push(&fields->bad_events, first);
        note_add(fields->notes, "fields of %s are left out: %s",
                 fields->bad_events.count == MAX_BAD_FORMATS ? "all tracepoints" : first->name,
                 error ? error->message : "a format in the recording is damaged");
    }
    write_text_until(fields, fields->text.count);
    fields->text.count = fields->raw.count = fields->gaps.count = 0;
    fields->filled = fields->written = 0;
}

static ssize_t hold_text(void *context, const char *text, size_t size)
{
    struct trace_fields *fields = context;
    pack_bytes(&fields->text, text, size);
    if (fields->text.count + fields->raw.count >= BATCH_BYTES)
        write_batch(fields);
    return (ssize_t)size;
}

struct trace_fields *trace_fields_new(const struct tracepoints *tracepoints, FILE *out,
                                      string_vector *notes)
{
    struct trace_fields *fields = xcalloc(1, sizeof(*fields));
    *fields = (struct trace_fields){tracepoints, out, out, .notes = notes};
    if (!tracepoints)
        return fields;
    fields->stream = checked(fopencookie(fields, "w", (cookie_io_functions_t){.write = hold_text}));
    void *shared = mmap(NULL, sizeof(struct answers), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fields->answers = checked(shared == MAP_FAILED ? NULL : shared);
    return fields;
}

void trace_fields_free(struct trace_fields *fields)
{
    if (fields && fields->tracepoints) {
        fclose(fields->stream);
        write_batch(fields);
        munmap(fields->answers, sizeof(struct answers));
        vector_free(&fields->text);
        vector_free(&fields->raw);
        vector_free(&fields->gaps);
        vector_free(&fields->bad_events);
    }
    free(fields);
}

FILE *trace_fields_stream(const struct trace_fields *fields)
{
    return fields->stream;
}

void trace_fields_print(struct trace_fields *fields, const struct sample_record *sample)
{
    if (sample->raw.size < 8 || !tracepoints_find(fields->tracepoints, &sample->event->attr))
        return;
    fflush(fields->stream);
    vector_push(&fields->gaps, {fields->text.count, fields->raw.count, sample->raw.size,
                                sample->event, (int)sample->cpu});
    pack_bytes(&fields->raw, sample->raw.data, sample->raw.size);
}
