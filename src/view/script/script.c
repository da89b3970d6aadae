#include "view/script/script.h"

#include "base/format/columns.h"
#include "base/pack.h"
#include "os/clock.h"
#include "view/script/branches.h"
#include "view/script/script_text.h"
#include "view/script/trace_fields.h"

struct script {
    struct script_text *text;
    byte_vector *bytes; /* of `text` */
    FILE *out;          /* for rare fields, after flushing `text` */
    struct trace_fields *trace_fields;
    struct recording *recording;
    const struct script_options *options;
    u32_vector fields; /* by event */
    int event_width;
    string_vector comms, event_names; /* printable, by id */
    uint64_t samples, samples_by_end[STACK_END_KINDS];
};

static FILE *flushed_stream(const struct script *script)
{
    script_text_flush(script->text);
    return script->out;
}

static void print_frame(struct script *script, unsigned fields, const struct frame *frame,
                        bool in_stack, bool was_unwound, bool is_own)
{
    /* Like perf: an unwound caller is shown inside its call, and a stack shows offsets in files. */
    struct frame_style style = {fields, in_stack, script->options->shows_inlined,
                                frame->is_caller && (!was_unwound || frame_in_kernel(frame))};
    uint64_t address = frame->address - frame->is_caller;
    if (in_stack && module_is_user_elf(frame->location.module))
        address = frame->location.offset;
    script_text_add_frame(script->text, &style, frame->location,
                          address + style.shows_return_address, is_own);
}

static void print_stack(struct script *script, unsigned fields, const struct sample *sample)
{
    size_t count = MIN(sample->stack->frames.count, script->options->max_frames ?: SIZE_MAX);
    pack_text(script->bytes, "\n");
    if (!count)
        print_frame(script, fields, &sample->own, true, false, true);
    for (size_t i = 0; i < count; i++)
        print_frame(script, fields, &sample->stack->frames.items[i], true, sample->was_unwound,
                    i == 0);
    /* A chain of frame pointers is printed as perf prints it. A note tells what it lacks. */
    if (sample->stack->end != STACK_WHOLE && sample->stack->end != STACK_NO_FRAME_POINTER &&
        count == sample->stack->frames.count) {
        script_text_add_address(script->text, '\t', 0);
        pack_text(script->bytes, fields & FIELD_SYM ? " " TRUNCATED_NAME : "");
        pack_text(script->bytes, fields & FIELD_DSO ? " ([unknown])\n" : "\n");
    }
}

static const char *printable_once(string_vector *known, size_t id, const char *text)
{
    char **slot = vector_at(known, id);
    return *slot = *slot ?: text_printable(text);
}

/* As printf's %*s, which would take a fifth of the time here, and then `after`. */
static void put_padded(byte_vector *out, int width, const char *text, const char *after)
{
    for (size_t length = strlen(text); length < (size_t)width; length++)
        vector_push(out, ' ');
    pack_text(out, text);
    pack_text(out, after);
}

/* Several times for each sample, where printf would take much of the time. */
static struct short_text decimal(uint64_t number, int least_digits)
{
    int length = 1;
    for (uint64_t rest = number; rest /= 10;)
        length++;
    struct short_text digits = {{0}};
    for (length = MAX(length, least_digits); length--; number /= 10)
        digits.text[length] = (char)('0' + number % 10);
    return digits;
}

static struct short_text id_text(int32_t id)
{
    return id < 0 ? short_format("%d", id) : decimal((uint64_t)id, 1);
}

static void print_origin(struct script *script, unsigned fields, const struct sample *sample,
                         bool has_stack)
{
    static const char *const modes[] = {"", "K", "U", "H", "G", "g", "", ""};
    byte_vector *out = script->bytes;
    if (fields & FIELD_COMM)
        put_padded(out, has_stack ? 0 : 16,
                   printable_once(&script->comms, sample->thread->comm, sample->comm), " ");
    if ((fields & FIELD_PID) && (fields & FIELD_TID))
        pack_text(out, short_format("%7d/%-7d ", sample->pid, sample->tid).text);
    else if (fields & (FIELD_PID | FIELD_TID))
        put_padded(out, 7, id_text(fields & FIELD_PID ? sample->pid : sample->tid).text, " ");
    if (fields & FIELD_CPU)
        pack_text(out, short_format("[%03d] ", sample->cpu).text);
    if (fields & FIELD_MISC)
        pack_text(out, short_format("%-6s", modes[sample_mode(sample->fields)]).text);
    if (fields & FIELD_TIME) {
        uint64_t part = sample->time % NS_PER_S;
        put_padded(out, 5, decimal(sample->time / NS_PER_S, 1).text, ".");
        put_padded(
            out, 0,
            (script->options->in_nanoseconds ? decimal(part, 9) : decimal(part / 1000, 6)).text,
            ": ");
    }
    if (fields & FIELD_PERIOD)
        put_padded(out, 10, decimal(sample->period, 1).text, " ");
    if (fields & FIELD_EVENT)
        put_padded(out, script->event_width,
                   printable_once(&script->event_names, sample->event->index, sample->event->name),
                   ": ");
}

static void print_sample(void *context, const struct sample *sample)
{
    struct script *script = context;
    if (sample->event->index >= script->fields.count) /* a pipe has added an event */
        *vector_at(&script->fields, sample->event->index) =
            script_fields_for(&script->options->fields, sample->event);
    unsigned fields = script->fields.items[sample->event->index];
    if (!fields)
        return;
    bool has_stack = sample->fields->event->has_stacks && !script->options->hides_stacks;
    script->samples++;
    script->samples_by_end[sample->stack->end]++;
    print_origin(script, fields, sample, has_stack && (fields & FIELD_IP));
    if (fields & FIELD_TRACE) {
        script_text_flush(script->text);
        trace_fields_print(script->trace_fields, sample->fields);
    }
    if (fields & FIELD_ADDR)
        pack_text(script->bytes, short_format("%16" PRIx64, sample->fields->address).text);
    if (fields & FIELD_DATA_SRC)
        pack_text(script->bytes, short_format("%16" PRIx64, sample->fields->data_source).text);
    if (fields & FIELD_WEIGHT)
        pack_text(script->bytes, short_format("%16" PRIu64, sample->fields->weight).text);
    if ((fields & FIELD_IP) && has_stack)
        print_stack(script, fields, sample);
    else if (fields & FIELD_IP)
        print_frame(script, fields, &sample->own, false, false, true);
    if (fields & BRANCH_FIELDS)
        script_print_branches(flushed_stream(script), fields, sample->branches);
    pack_text(script->bytes, "\n");
    script_text_end_sample(script->text);
}

static void print_mapping(void *context, const struct record *record, const struct event *event)
{
    const struct script *script = context;
    struct mapping_record mapping;
    if (!mapping_decode(record, &mapping))
        return;
    (void)event;
    script_text_flush(script->text);
    bool is_new = record->type == PERF_RECORD_MMAP2;
    fprintf(script->out, "PERF_RECORD_MMAP%s %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64,
            is_new ? "2" : "", mapping.pid, mapping.tid, mapping.start, mapping.length,
            mapping.file_offset);
    if (mapping.build_id.size)
        fprintf(script->out, " <%s>", build_id_text(&mapping.build_id).hex);
    else if (is_new)
        fprintf(script->out, " %02x:%02x %" PRIu64 " %" PRIu64, mapping.inode.major,
                mapping.inode.minor, mapping.inode.number, mapping.inode.generation);
    fprintf(script->out, "]: %s ",
            is_new            ? (mapping.is_code ? "r-xp" : "r--p")
            : mapping.is_code ? "x"
                              : "r");
    text_print(script->out, mapping.path);
    fputc('\n', script->out);
}

static void add_notes(struct script *script)
{
    OWNED(coverage) struct coverage coverage = {.samples = script->samples};
    script_text_cover(script->text, &coverage);
    note_cut_stacks(&script->recording->notes, recording_stack_dump_size(script->recording),
                    script->samples_by_end);
    coverage_add_notes(&coverage, &script->recording->notes);
}

static void script_cleanup(struct script *script)
{
    vector_free(&script->fields);
    strings_cleanup(&script->comms);
    strings_cleanup(&script->event_names);
}

static enum naming_detail detail_for(const struct script *script, unsigned any_fields)
{
    bool has_stacks = false;
    vector_each(event, &script->recording->header->events)
        has_stacks |= (*event)->has_stacks;
    if (has_stacks && script->options->shows_inlined && !script->options->hides_stacks)
        return DETAIL_INLINED_FRAMES;
    return any_fields & FIELD_SRCLINE ? DETAIL_LINES : DETAIL_SYMBOLS;
}

struct error *script_print(FILE *out, struct recording *recording,
                           const struct script_options *options)
{
    OWNED(script) struct script script = {.recording = recording, .options = options};
    unsigned any_fields = 0;
    vector_each(event, &recording->header->events) {
        unsigned fields = script_fields_for(&options->fields, *event);
        vector_push(&script.fields, fields);
        any_fields |= fields;
        script.event_width = MAX(script.event_width, (int)strnlen((*event)->name, 256));
    }
    TRY(script_fields_check(&options->fields, any_fields));
    OWNED(trace_fields_free)
    struct trace_fields *trace_fields = trace_fields_new(
        any_fields & FIELD_TRACE ? recording->tracepoints : NULL, out, &recording->notes);
    script.trace_fields = trace_fields;
    script.out = trace_fields_stream(trace_fields);
    /* Whoever writes to a pipe may be waiting to see its samples. */
    bool is_file = reader_file_time(recording->reader);
    OWNED(script_text_free)
    struct script_text *text =
        script_text_new(script.out, detail_for(&script, any_fields), is_file);
    script.text = text;
    script.bytes = script_text_bytes(text);
    struct sink sink = {&script, .wants_stacks = !options->hides_stacks && (any_fields & FIELD_IP),
                        .wants_branches = any_fields & BRANCH_FIELDS, .on_sample = print_sample,
                        .on_record = options->shows_mappings ? print_mapping : NULL};
    TRY(replay(recording, &(struct replay_options){sink, .filter = options->filter,
                                                   .progress = options->progress}));
    script_text_flush(text);
    if (any_fields & FIELD_SYM)
        add_notes(&script);
    return NULL;
}
