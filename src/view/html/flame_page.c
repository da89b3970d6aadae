/* Puts an outline into the page of view/html/page, whose model.js describes the data. */
#include "view/export/encoding.h"
#include "view/html/flame.h"
#include "view/text/source_text.h"

#define DATA_MARK "@DATA@"

enum {
    DATA_VERSION = 1,
    CONTEXT_LINES = 3,
    MAX_LINE_LENGTH = 300,
    SOURCE_SHARE = 2000, /* a line's text is carried if it has one part in this many */
};

/* Made by cmake/page.cmake. */
extern const char flame_page_template[];

/* A wait is sampled when it ends. Gives each slice that it lasted its part. */
static void spread_waits(struct outline *outline, uint64_t slice_ns)
{
    for (size_t i = 0, count = outline->samples.count; i < count; i++) {
        struct outline_sample wait = outline->samples.items[i];
        if (!outline_is_off_cpu(outline, wait.stack))
            continue;
        for (uint32_t slice = wait.time_slice; slice > 0 && wait.weight.period > slice_ns;) {
            wait.weight.period -= slice_ns;
            vector_push(&outline->samples, {wait.thread, slice--, wait.stack, {0, slice_ns}});
            wait.time_slice = slice;
        }
        outline->samples.items[i] = wait;
    }
}

/* Returns the new length of a slice. */
static uint64_t join_slices(struct outline *outline, uint64_t slice_ns)
{
    uint32_t last = 0;
    vector_each(sample, &outline->samples)
        last = MAX(last, sample->time_slice);
    uint32_t factor = timeline_step(last);
    outline_order_samples(outline, factor);
    size_t count = outline->samples.count;
    spread_waits(outline, slice_ns * factor);
    if (outline->samples.count > count)
        outline_order_samples(outline, 1);
    return slice_ns * factor;
}

static void pack_tree(byte_vector *out, const struct outline *outline)
{
    pack_varint(out, outline->functions.values.count);
    for (uint32_t id = 1; id <= outline->functions.values.count; id++) {
        const struct outline_function *function = outline_function(outline, id);
        pack_varint(out, function->name);
        pack_varint(out, function->object);
        pack_varint(out, function->kind);
        pack_varint(out, function->is_inlined);
        pack_varint(out, function->waits_for_its_caller);
    }
    pack_varint(out, outline->sites.values.count);
    for (uint32_t id = 1; id <= outline->sites.values.count; id++) {
        pack_varint(out, outline_site(outline, id)->function);
        pack_varint(out, outline_site(outline, id)->file);
        pack_varint(out, outline_site(outline, id)->line);
    }
    pack_varint(out, tree_size(&outline->stacks) - 1);
    for (uint32_t id = 1; id < tree_size(&outline->stacks); id++) {
        pack_varint(out, id - tree_caller(&outline->stacks, id));
        pack_varint(out, tree_key(&outline->stacks, id));
    }
}

/* Column by column, and mostly as steps, which compress well. */
static void pack_samples(byte_vector *out, const struct outline *outline)
{
    pack_varint(out, outline->samples.count);
    uint32_t thread = 0, slice = 0;
    vector_each(sample, &outline->samples) {
        pack_varint(out, sample->thread - thread);
        pack_varint(out, sample->time_slice - (sample->thread == thread ? slice : 0));
        thread = sample->thread;
        slice = sample->time_slice;
    }
    vector_each(sample, &outline->samples)
        pack_varint(out, sample->stack);
    /* The page could look these up, but a million scattered reads would slow its opening. */
    vector_each(sample, &outline->samples)
        pack_varint(out, outline_leaf_function(outline, sample->stack)->kind);
    vector_each(sample, &outline->samples) {
        pack_varint(out, sample->weight.samples);
        pack_varint(out, sample->weight.period);
    }
}

struct hot_line {
    uint64_t position; /* pair_key of file and line */
};

DEFINE_ORDER(by_position, struct hot_line, position)
typedef VECTOR(struct hot_line) hot_lines;

static void find_hot_lines(const struct outline *outline, hot_lines *lines)
{
    OWNED(free) struct weight *totals = outline_totals(outline, 0);
    OWNED(free) uint64_t *periods = xcalloc(outline->sites.values.count + 1, sizeof(*periods));
    for (uint32_t id = 1; id < tree_size(&outline->stacks); id++)
        periods[tree_key(&outline->stacks, id)] += totals[id].period;
    for (uint32_t id = 1; id <= outline->sites.values.count; id++) {
        const struct outline_site *site = outline_site(outline, id);
        if (site->line && periods[id] >= totals[0].period / SOURCE_SHARE)
            vector_push(lines, {pair_key(site->file, site->line)});
    }
    vector_sort(lines, by_position);
}

static json_t *line_json(const char *text, size_t length)
{
    OWNED(free) char *line = xstrndup(text, MIN(length, MAX_LINE_LENGTH));
    return json_text(line);
}

/* The text of one file's hot lines and their neighbours, by number. */
static json_t *excerpt_json(const char *text, const struct hot_line *hot,
                            const struct hot_line *end)
{
    json_t *lines = json_object();
    for (uint64_t number = 1; *text && hot < end; number++) {
        size_t length = strcspn(text, "\n");
        if (number + CONTEXT_LINES >= (uint32_t)hot->position) {
            OWNED(free) char *key = xformat("%" PRIu64, number);
            json_put(lines, key, line_json(text, length));
        }
        while (hot < end && number >= (hot->position & UINT32_MAX) + CONTEXT_LINES)
            hot++;
        text += length + (text[length] != '\0');
    }
    return lines;
}

static json_t *sources_json(const struct outline *outline, struct page_sources *sources)
{
    json_t *files = json_object();
    OWNED(vector) hot_lines lines = {0};
    if (sources->recording)
        find_hot_lines(outline, &lines);
    for (size_t first = 0, end = 0; first < lines.count; first = end) {
        uint32_t file = (uint32_t)(lines.items[first].position >> 32);
        while (end < lines.count && lines.items[end].position >> 32 == file)
            end++;
        OWNED(source_file) struct source_file source = {0};
        const char *path = outline_text(outline, file);
        struct module *module = outline->built_from.items[file];
        OWNED(error_free)
        struct error *error = recording_source(sources->recording, module, path, &source);
        if (source.is_withheld)
            vector_push(&sources->withheld, xstrdup(path));
        if (error) {
            json_put(files, path, json_pack("{so}", "problem", json_text(error->message)));
            continue;
        }
        OWNED(free) char *warning = source_warning(module, path, &source);
        json_t *excerpt =
            excerpt_json((const char *)source.text.items, lines.items + first, lines.items + end);
        json_put(files, path, json_pack("{soso}", "lines", excerpt, "warning", json_text(warning)));
    }
    return files;
}

static json_t *heading_json(const struct outline *outline, const struct caption *caption)
{
    json_t *texts = json_pack("[s]", ""), *threads = json_array(), *notes = json_array();
    vector_each(text, &outline->texts.values)
        json_array_append_new(texts, json_text(text->bytes));
    vector_each(thread, &outline->threads)
        json_array_append_new(
            threads, json_pack("{sosisisi}", "name", json_text(outline_text(outline, thread->name)),
                               "pid", thread->pid, "tid", thread->tid, "side", (int)thread->side));
    vector_each(note, &caption->notes)
        json_array_append_new(notes, json_text(*note));
    return json_pack(
        "{sisososbsbsososo}", "version", DATA_VERSION, "title", json_text(caption->title), "event",
        json_text(outline_text(outline, outline->event_name)), "isTime", outline->is_time,
        "isComparison", outline->is_comparison, "texts", texts, "threads", threads, "notes", notes);
}

void flame_page_write(FILE *out, struct outline *outline, const struct caption *caption,
                      struct page_sources *sources)
{
    json_t *heading = heading_json(outline, caption);
    json_put_text(heading, "filter", caption->filter);
    json_put(heading, "sliceNs", json_count(join_slices(outline, caption->time_slice_ns)));
    json_put(heading, "sources", sources_json(outline, sources));
    OWNED(free) char *text = checked(json_dumps(heading, JSON_COMPACT));
    json_decref(heading);

    OWNED(vector) byte_vector data = {0};
    pack_varint(&data, strlen(text));
    vector_append(&data, text, strlen(text));
    pack_tree(&data, outline);
    pack_samples(&data, outline);
    bytes_gzip(&data);

    /* All of the user's text is inside the base64, where no parser of markup can meet it. */
    const char *mark = strstr(flame_page_template, DATA_MARK);
    fwrite(flame_page_template, 1, (size_t)(mark - flame_page_template), out);
    write_base64(out, &data);
    fputs(mark + strlen(DATA_MARK), out);
}
