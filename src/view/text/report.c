#include "view/text/report.h"

#include "base/format/columns.h"
#include "os/parallel.h"
#include "profile/tree/recursion.h"
#include "view/text/tree_text.h"

#include <math.h>

enum { SHARE_WIDTH = 7, SAMPLES_WIDTH = 9, GAP = 2, NARROWEST_COLUMN = 16, WIDEST_PADDING = 72 };
enum { MAX_NUMBER_COLUMNS = 3, ROWS_PER_JOB = 16, JOBS_PER_BATCH = 256 };

struct report_layout {
    const struct table *table;
    const struct report_options *options;
    uint64_t whole;
    bool shows_totals;
    struct column columns[MAX_NUMBER_COLUMNS + SORT_KEY_COUNT];
    size_t first_key; /* the index of that column */
};

static void print_missed_time(FILE *out, const struct profile *profile, const struct event *event)
{
    uint64_t gap = cpu_coverage_gap(&profile->cpu_coverage), used = profile->cpu_coverage.used;
    if (gap && !event_is_wait(event) && event->role != EVENT_SUMMED_TIME)
        fprintf(out, "; samples miss %.1f%% of the %s that the program used", percent_of(gap, used),
                text_of_duration((double)used).text);
}

void report_print_heading(FILE *out, const struct profile *profile,
                          const struct profile_event *event)
{
    OWNED(free) char *name = text_printable(event->event->name);
    uint64_t all = event->weight.samples + event->hidden.samples;
    if (event->hidden.samples)
        fprintf(out, "%s of ", text_of_count(event->weight.samples).text);
    fprintf(out, "%s %s of %s", text_of_count(all).text,
            event->is_of_branches ? "branches in samples"
            : all == 1            ? "sample"
                                  : "samples",
            name);
    if (event->core_kinds)
        fprintf(out, " on %u kinds of core", event->core_kinds);
    if (event->is_of_branches) {
        fputc('\n', out);
        return;
    }
    if (event_is_time(event->event))
        fprintf(out, " (%s%s)", text_of_duration((double)event->weight.period).text,
                event->event->role == EVENT_CPU_TIME ? " of CPU time" : "");
    else
        fprintf(out, " (%s events)", text_of_count(event->weight.period).text);
    print_missed_time(out, profile, event->event);
    fputc('\n', out);
}

static char *cell_text(struct report_layout *layout, const struct row *row, enum sort_key key)
{
    struct sort_value value = row_value(layout->table, row, key);
    if (!value.text)
        return key == SORT_CPU && value.number < 0 ? xstrdup("-")
                                                   : xformat("%" PRId64, value.number);
    return text_printable(value.text);
}

static void fit_columns(struct report_layout *layout, const row_list *rows)
{
    const struct report_options *options = layout->options;
    struct column *keys = layout->columns;
    *keys++ = (struct column){0, SHARE_WIDTH, ALIGN_RIGHT};
    if (layout->shows_totals)
        *keys++ = (struct column){1, SHARE_WIDTH, ALIGN_RIGHT};
    if (options->shows_samples)
        *keys++ = (struct column){1, SAMPLES_WIDTH, ALIGN_RIGHT};
    layout->first_key = (size_t)(keys - layout->columns);
    for (size_t i = 0; i < options->keys.count; i++) {
        keys[i] = (struct column){GAP, strlen(sort_key_title(options->keys.keys[i])), ALIGN_LEFT};
        vector_each(row, rows) {
            OWNED(free) char *text = cell_text(layout, *row, options->keys.keys[i]);
            column_widen(&keys[i], text);
        }
        keys[i].width = options->columns ? keys[i].width : MIN(keys[i].width, WIDEST_PADDING);
    }
    size_t total = 0;
    for (const struct column *column = layout->columns; column < keys + options->keys.count;
         column++)
        total += column->gap + column->width;
    for (; options->columns && total > options->columns; total--) {
        struct column *widest = keys;
        for (size_t i = 1; i < options->keys.count; i++)
            widest = keys[i].width >= widest->width ? &keys[i] : widest;
        if (widest->width <= NARROWEST_COLUMN)
            break;
        widest->width--;
    }
}

static char *share_text(const struct report_layout *layout, struct weight weight)
{
    return xformat("%.2f%%", percent_of(weight.period, layout->whole));
}

/* With a NULL row, the titles. */
static void print_row(FILE *out, struct report_layout *layout, const struct row *row)
{
    const struct report_options *options = layout->options;
    OWNED(strings) string_vector cells = {0};
    vector_push(&cells, row ? share_text(layout, row->self) : xstrdup("Self"));
    if (layout->shows_totals)
        vector_push(&cells, row ? share_text(layout, row->total) : xstrdup("Total"));
    if (options->shows_samples)
        vector_push(&cells, row ? xformat("%" PRIu64, row->self.samples) : xstrdup("Samples"));
    for (size_t i = 0; i < options->keys.count; i++) {
        enum sort_key key = options->keys.keys[i];
        OWNED(free) char *full = row ? cell_text(layout, row, key) : xstrdup(sort_key_title(key));
        size_t room = options->columns ? layout->columns[layout->first_key + i].width : SIZE_MAX;
        vector_push(&cells, text_shortened(full, room));
    }
    columns_print(out, layout->columns, (const char *const *)cells.items, cells.count);
}

static uint64_t share_of(uint64_t whole, double percent)
{
    return percent >= 100 ? whole : (uint64_t)ceil((double)whole * percent / 100);
}

static void print_row_tree(FILE *out, const struct report_layout *layout, const struct row *row)
{
    const struct report_options *options = layout->options;
    enum tree_direction direction = options->trees == TREES_CALLEES ? TREE_CALLEES
                                    : options->shows_totals         ? TREE_CALLERS
                                                                    : TREE_CALLERS_OF_SELF;
    uint64_t least = share_of(layout->whole, options->tree_percent_limit);
    if ((direction == TREE_CALLERS_OF_SELF ? row->self.period : row->total.period) < least)
        return;
    OWNED(vector) call_tree tree = {0};
    call_tree_build(&tree, layout->table, row, direction, least);
    tree_print(out, &tree, layout->table->functions, layout->whole, options->columns);
    if (tree.count > 1)
        fputc('\n', out);
}

/* Rows are made into text on every core, a few to a job. */
struct row_batch {
    struct report_layout *layout;
    const row_list *rows;
    size_t first;
    struct {
        char *text;
        size_t size;
    } parts[JOBS_PER_BATCH];
};

static void print_part(void *context, size_t index, unsigned worker)
{
    (void)worker;
    struct row_batch *batch = context;
    FILE *out = checked(open_memstream(&batch->parts[index].text, &batch->parts[index].size));
    size_t first = batch->first + index * ROWS_PER_JOB;
    for (size_t i = first; i < MIN(first + ROWS_PER_JOB, batch->rows->count); i++) {
        print_row(out, batch->layout, batch->rows->items[i]);
        if (batch->layout->options->trees >= TREES_CALLEES)
            print_row_tree(out, batch->layout, batch->rows->items[i]);
    }
    fclose(out);
}

static void print_rows(FILE *out, struct report_layout *layout, const row_list *rows)
{
    struct row_batch batch = {layout, rows, .first = 0};
    for (; batch.first < rows->count; batch.first += (size_t)JOBS_PER_BATCH * ROWS_PER_JOB) {
        size_t jobs = MIN(howmany(rows->count - batch.first, ROWS_PER_JOB), JOBS_PER_BATCH);
        parallel_for(jobs, parallel_workers(), print_part, &batch);
        for (size_t i = 0; i < jobs; i++) {
            fwrite(checked(batch.parts[i].text), 1, batch.parts[i].size, out);
            free(batch.parts[i].text);
        }
    }
}

/* Returns how many more passed the percent limit. */
static size_t choose_rows(const struct table *table, uint64_t whole,
                          const struct report_options *options, enum row_order order,
                          row_list *rows)
{
    table_sorted_rows(table, order, rows);
    size_t kept = 0;
    vector_each(row, rows)
        if ((order == BY_TOTAL_PERIOD ? (*row)->total : (*row)->self).period >=
            share_of(whole, options->percent_limit))
            rows->items[kept++] = *row;
    rows->count = options->max_rows ? MIN(kept, options->max_rows) : kept;
    return kept - rows->count;
}

void report_print_text(FILE *out, const struct table *table, const struct profile_event *event,
                       const struct report_options *options)
{
    bool has_stacks = event->event->has_stacks;
    struct report_layout layout = {table, options, event->weight.period + event->hidden.period,
                                   .shows_totals = options->shows_totals && has_stacks};
    OWNED(vector) row_list rows = {0};
    size_t left_out =
        choose_rows(table, layout.whole, options,
                    options->sorts_by_total ? BY_TOTAL_PERIOD : BY_SELF_PERIOD, &rows);
    fit_columns(&layout, &rows);
    print_row(out, &layout, NULL);
    uint64_t not_shown = 0;
    vector_each(row, &table->rows)
        not_shown += row->self.period;
    vector_each(row, &rows)
        not_shown -= (*row)->self.period;
    print_rows(out, &layout, &rows);
    if (left_out)
        fprintf(out, "%*.2f%%  in %s more rows; --all shows them\n", SHARE_WIDTH - 1,
                percent_of(not_shown, layout.whole), text_of_count(left_out).text);
    if (options->trees == TREES_OVERVIEW && has_stacks && options->tree_lines) {
        OWNED(vector) call_tree tree = {0};
        call_tree_build_folded(&tree, table, share_of(layout.whole, 0.5));
        fputs("\n  Total  Hottest call paths, with repeats folded (--callees and --callers show "
              "all)\n",
              out);
        tree_print_overview(out, &tree, table->functions, layout.whole, options->tree_lines,
                            options->columns);
    }
}

static json_t *row_to_json(const struct table *table, const struct row *row, bool with_totals)
{
    json_t *out = json_object();
    for (size_t i = 0; i < table->keys.count; i++) {
        struct sort_value value = row_value(table, row, table->keys.keys[i]);
        json_put(out, sort_key_name(table->keys.keys[i]),
                 value.text ? json_text(value.text) : json_integer(value.number));
    }
    json_put(out, "samples", json_count(row->self.samples));
    json_put(out, "period", json_count(row->self.period));
    if (with_totals) {
        json_put(out, "total_samples", json_count(row->total.samples));
        json_put(out, "total_period", json_count(row->total.period));
    }
    const struct symbol *symbol = sort_keys_have(&table->keys, SORT_SYMBOL)
                                      ? &frame_function(table->functions, row->frame)->symbol
                                      : NULL;
    if (symbol && !text_equal(symbol->name, frame_function(table->functions, row->frame)->name))
        json_put(out, "plain_symbol", json_text(symbol->name));
    if (symbol && symbol->source_file)
        json_put(out, "static_in", json_text(symbol->source_file));
    if (symbol && symbol->is_ambiguous)
        json_put(out, "ambiguous", json_true());
    if (symbol && !symbol->is_named)
        json_put(out, "unnamed", json_true());
    return out;
}

json_t *report_to_json(const struct table *table, const struct profile_event *event,
                       const struct report_options *options)
{
    OWNED(vector) row_list rows = {0};
    choose_rows(table, event->weight.period + event->hidden.period, options,
                options->sorts_by_total ? BY_TOTAL_PERIOD : BY_SELF_SAMPLES, &rows);
    json_t *list = json_array();
    vector_each(row, &rows)
        json_array_append_new(list, row_to_json(table, *row, options->shows_totals));
    return json_pack("{sosososo}", "name", json_text(event->event->name), "samples",
                     json_count(event->weight.samples), "period", json_count(event->weight.period),
                     "rows", list);
}
