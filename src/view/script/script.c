#include "view/script/script.h"

#include "os/clock.h"
#include "os/file.h"
#include "profile/tree/coverage.h"
#include "view/script/branches.h"
#include "view/script/trace_fields.h"

/* A location's text, made once. In a stack each line still needs its address in front. */
struct rendering {
    const char *lines; /* each ends with a zero byte */
    uint32_t line_count;
    bool is_named;
};

/* Renderings differ by the fields, by whether they are in a stack, and by the offset shown. */
struct rendering_cache {
    unsigned fields;
    bool in_stack, shows_return_address;
    VECTOR(struct map) numbers; /* by module id, then offset */
};

struct script {
    FILE *out;
    struct trace_fields *trace_fields;
    struct recording *recording;
    const struct script_options *options;
    u32_vector fields; /* by event */
    int event_width;
    string_vector comms, event_names; /* printable, by id */
    VECTOR(struct rendering_cache) caches;
    VECTOR(struct rendering) renderings;
    struct arena text;
    struct coverage coverage; /* by module id, until the end */
    u64_vector counted_at; /* by module id: the last sample that had it, and that had it unnamed */
    uint64_t samples_by_end[STACK_END_KINDS];
};

static void render_line(FILE *out, const struct rendering_cache *cache, struct location location,
                        const struct symbol *symbol, const struct source_frame *source,
                        bool is_inlined)
{
    unsigned fields = cache->fields;
    if (fields & FIELD_SYM) {
        fputc(' ', out);
        text_print(out, is_inlined ? source->function ?: "[unknown]" : symbol->name);
        /* Readers strip one "+0x..", which must not be the part that tells unnamed code apart. */
        if ((fields & FIELD_SYMOFF) && !module_is_unknown(location.module))
            fprintf(out, "+0x%" PRIx64,
                    location.offset + cache->shows_return_address - symbol->start);
    }
    if ((fields & (FIELD_DSO | FIELD_DSOFF)) && !is_inlined) {
        fputs(" (", out);
        text_print(out, location.module->path);
        if (fields & FIELD_DSOFF)
            fprintf(out, "+0x%" PRIx64, location.offset + cache->shows_return_address);
        fputc(')', out);
    }
    if ((fields & FIELD_SRCLINE) && !module_is_unknown(location.module)) {
        OWNED(free)
        char *line = source && source->file
                         ? xformat("%s:%u", path_base(source->file), source->line)
                         : source_line_text(location, symbol);
        fputs("\n  ", out);
        text_print(out, line);
    }
    fputs(is_inlined ? " (inlined)" : "", out);
    fputs(cache->in_stack ? "\n" : "", out);
    fputc('\0', out);
}

static struct rendering render(struct script *script, const struct rendering_cache *cache,
                               struct location location)
{
    struct symbol symbol = cache->fields & (FIELD_SYM | FIELD_SRCLINE)
                               ? location_symbol(location)
                               : (struct symbol){.is_named = true};
    /* Readers take a word in parentheses for the object, so a static function's file is left out.
     */
    struct distinction distinction =
        module_in_kernel(location.module) ? (struct distinction){0} : symbol_distinction(&symbol);
    if (distinction.needs_signature && !distinction.needs_origin)
        symbol.name = symbol_name(&symbol);
    OWNED(vector) source_frames sources = {0};
    if (cache->in_stack && script->options->shows_inlined &&
        (cache->fields & (FIELD_SYM | FIELD_SRCLINE)))
        location_frames(location, &sources);
    OWNED(free) char *lines = NULL;
    size_t size, count = MAX(sources.count, 1);
    FILE *out = checked(open_memstream(&lines, &size));
    for (size_t i = 0; i < count; i++)
        render_line(out, cache, location, &symbol, sources.count ? &sources.items[i] : NULL,
                    i + 1 < count);
    fclose(out);
    return (struct rendering){arena_copy(&script->text, lines, size), (uint32_t)count,
                              symbol.is_named};
}

static const struct rendering *rendering_of(struct script *script, struct rendering_cache wanted,
                                            struct location location)
{
    struct rendering_cache *cache = NULL;
    vector_each(known, &script->caches)
        if (known->fields == wanted.fields && known->in_stack == wanted.in_stack &&
            known->shows_return_address == wanted.shows_return_address)
            cache = known;
    if (!cache) {
        vector_push(&script->caches, wanted);
        cache = vector_last(&script->caches);
    }
    uint32_t *number = map_slot(vector_at(&cache->numbers, location.module->id), location.offset);
    if (!*number) {
        vector_push(&script->renderings, render(script, cache, location));
        *number = (uint32_t)script->renderings.count;
    }
    return &script->renderings.items[*number - 1];
}

static void count_frame(struct script *script, struct module *module, bool is_named, bool is_own)
{
    struct module_coverage *own = vector_at(&script->coverage.modules, module->id);
    uint64_t *counted_at = vector_at(&script->counted_at, 2 * (size_t)module->id + 1) - 1,
             sample = script->coverage.samples;
    own->module = module;
    own->own_samples += is_own;
    own->unnamed_own_samples += is_own && !is_named;
    own->samples += counted_at[0] != sample;
    own->unnamed_samples += !is_named && counted_at[1] != sample;
    counted_at[0] = counted_at[!is_named] = sample;
}

/* printf would take most of the time here. */
static void put_address(FILE *out, char lead, uint64_t address)
{
    char text[17];
    memset(text, ' ', sizeof(text));
    text[0] = lead;
    char *digit = text + sizeof(text);
    do
        *--digit = "0123456789abcdef"[address % 16];
    while (address /= 16);
    fwrite_unlocked(text, 1, sizeof(text), out);
}

static void print_frame(struct script *script, unsigned fields, const struct frame *frame,
                        bool in_stack, bool was_unwound, bool is_own)
{
    /* Like perf: an unwound caller is shown inside its call, and a stack shows offsets in files. */
    bool shows_return_address = frame->is_caller && (!was_unwound || frame_in_kernel(frame));
    uint64_t address = frame->address - frame->is_caller;
    if (in_stack && module_is_user_elf(frame->location.module))
        address = frame->location.offset;
    const struct rendering *rendering =
        rendering_of(script, (struct rendering_cache){fields, in_stack, shows_return_address, {0}},
                     frame->location);
    count_frame(script, frame->location.module, rendering->is_named, is_own);
    const char *line = rendering->lines;
    for (uint32_t i = 0; i < rendering->line_count; i++) {
        size_t length = strlen(line);
        put_address(script->out, in_stack ? '\t' : ' ', address + shows_return_address);
        fwrite_unlocked(line, 1, length, script->out);
        line += length + 1;
    }
}

static void print_stack(struct script *script, unsigned fields, const struct sample *sample)
{
    size_t count = MIN(sample->stack->frames.count, script->options->max_frames ?: SIZE_MAX);
    fputc_unlocked('\n', script->out);
    if (!count)
        print_frame(script, fields, &sample->own, true, false, true);
    for (size_t i = 0; i < count; i++)
        print_frame(script, fields, &sample->stack->frames.items[i], true, sample->was_unwound,
                    i == 0);
    /* A chain of frame pointers is printed as perf prints it. A note tells what it lacks. */
    if (sample->stack->end != STACK_WHOLE && sample->stack->end != STACK_NO_FRAME_POINTER &&
        count == sample->stack->frames.count) {
        put_address(script->out, '\t', 0);
        fprintf(script->out, "%s%s\n", fields & FIELD_SYM ? " " TRUNCATED_NAME : "",
                fields & FIELD_DSO ? " ([unknown])" : "");
    }
}

static const char *printable_once(string_vector *known, size_t id, const char *text)
{
    char **slot = vector_at(known, id);
    return *slot = *slot ?: text_printable(text);
}

static void print_origin(struct script *script, unsigned fields, const struct sample *sample,
                         bool has_stack)
{
    static const char *const modes[] = {"", "K", "U", "H", "G", "g", "", ""};
    FILE *out = script->out;
    if (fields & FIELD_COMM)
        fprintf(out, "%*s ", has_stack ? 0 : 16,
                printable_once(&script->comms, sample->thread->comm, sample->comm));
    if ((fields & FIELD_PID) && (fields & FIELD_TID))
        fprintf(out, "%5d/%-5d ", sample->pid, sample->tid);
    else if (fields & (FIELD_PID | FIELD_TID))
        fprintf(out, "%5d ", fields & FIELD_PID ? sample->pid : sample->tid);
    if (fields & FIELD_CPU)
        fprintf(out, "[%03d] ", sample->cpu);
    if (fields & FIELD_MISC)
        fprintf(out, "%-6s", modes[sample_mode(sample->fields)]);
    bool exact = script->options->in_nanoseconds;
    if (fields & FIELD_TIME)
        fprintf(out, "%5" PRIu64 ".%0*" PRIu64 ": ", sample->time / NS_PER_S, exact ? 9 : 6,
                sample->time % NS_PER_S / (exact ? 1 : 1000));
    if (fields & FIELD_PERIOD)
        fprintf(out, "%10" PRIu64 " ", sample->period);
    if (fields & FIELD_EVENT)
        fprintf(out, "%*s: ", script->event_width,
                printable_once(&script->event_names, sample->event->index, sample->event->name));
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
    script->coverage.samples++;
    script->samples_by_end[sample->stack->end]++;
    print_origin(script, fields, sample, has_stack && (fields & FIELD_IP));
    if (fields & FIELD_TRACE)
        trace_fields_print(script->trace_fields, sample->fields);
    if (fields & FIELD_ADDR)
        fprintf(script->out, "%16" PRIx64, sample->fields->address);
    if (fields & FIELD_DATA_SRC)
        fprintf(script->out, "%16" PRIx64, sample->fields->data_source);
    if (fields & FIELD_WEIGHT)
        fprintf(script->out, "%16" PRIu64, sample->fields->weight);
    if ((fields & FIELD_IP) && has_stack)
        print_stack(script, fields, sample);
    else if (fields & FIELD_IP)
        print_frame(script, fields, &sample->own, false, false, true);
    if (fields & BRANCH_FIELDS)
        script_print_branches(script->out, fields, sample->branches);
    fputc_unlocked('\n', script->out);
}

static void print_mapping(void *context, const struct record *record, const struct event *event)
{
    const struct script *script = context;
    struct mapping_record mapping;
    if (!mapping_decode(record, &mapping))
        return;
    (void)event;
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
    size_t kept = 0;
    vector_each(module, &script->coverage.modules)
        if (module->module)
            script->coverage.modules.items[kept++] = *module;
    script->coverage.modules.count = kept;
    note_cut_stacks(&script->recording->notes, recording_stack_dump_size(script->recording),
                    script->samples_by_end);
    coverage_add_notes(&script->coverage, &script->recording->notes);
}

static void script_cleanup(struct script *script)
{
    vector_each(cache, &script->caches) {
        vector_each(numbers, &cache->numbers)
            map_cleanup(numbers);
        vector_free(&cache->numbers);
    }
    vector_free(&script->caches);
    vector_free(&script->renderings);
    vector_free(&script->fields);
    vector_free(&script->counted_at);
    strings_cleanup(&script->comms);
    strings_cleanup(&script->event_names);
    arena_cleanup(&script->text);
    coverage_cleanup(&script->coverage);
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
    struct sink sink = {&script, .wants_stacks = !options->hides_stacks && (any_fields & FIELD_IP),
                        .wants_branches = any_fields & BRANCH_FIELDS, .on_sample = print_sample,
                        .on_record = options->shows_mappings ? print_mapping : NULL};
    TRY(replay(recording, &(struct replay_options){sink, .filter = options->filter,
                                                   .progress = options->progress}));
    if (any_fields & FIELD_SYM)
        add_notes(&script);
    return NULL;
}
