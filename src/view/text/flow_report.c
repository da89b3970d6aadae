#include "view/text/flow_report.h"

#include "base/format/columns.h"
#include "profile/branches/loops.h"

#include <math.h>

/* A block or a loop. Its measure is cycles a run, or trips an entry; NAN if not known. */
struct flow_row {
    uint32_t first, last;
    uint64_t count;
    double measure;
};

typedef VECTOR(struct flow_row) flow_rows;

static int most_first(const void *first, const void *second)
{
    const struct flow_row *a = first, *b = second;
    return COMPARE(b->count, a->count) ?: COMPARE(a->first, b->first) ?: COMPARE(a->last, b->last);
}

/* Stacks may see more of one end of a loop than of the other, so both count. */
static double mean_trips(const struct loop *loop)
{
    uint64_t ends = loop->entries + loop->exits;
    return ends ? MAX(2 * (double)loop->iterations / (double)ends, 1) : NAN;
}

static void collect(const struct profile *profile, enum flow_view view, flow_rows *rows)
{
    OWNED(vector) loops found = {0};
    if (view == FLOW_LOOPS)
        find_loops(profile, &found);
    else
        vector_each(block, &profile->flow.blocks)
            vector_push(rows, {block->first, block->last, block->count,
                               block->timed ? (double)block->cycles / (double)block->timed : NAN});
    vector_each(loop, &found)
        vector_push(rows, {loop->head, loop->last, loop->iterations, mean_trips(loop)});
    vector_sort(rows, most_first);
}

static const char *line_of(const struct functions *functions, uint32_t frame)
{
    return intern_get(&functions->source_lines, functions->frames.items[frame].source_line);
}

static uint64_t address_of(const struct functions *functions, uint32_t frame)
{
    uint64_t address;
    struct location location = functions->profile->frames.items[frame];
    return !module_in_kernel(location.module) && location_object(location, &address)
               ? address
               : location.offset;
}

static const struct column columns[] = {{0, 7, ALIGN_RIGHT},
                                        {1, 10, ALIGN_RIGHT},
                                        {1, 8, ALIGN_RIGHT},
                                        {2, 15, ALIGN_LEFT},
                                        {.gap = 2}};

static void print_row(FILE *out, const struct functions *functions, const struct flow_row *row,
                      uint64_t all, const char *unknown)
{
    const struct function *function = frame_function(functions, row->first);
    OWNED(free)
    char *measure = isnan(row->measure) ? xstrdup(unknown) : xformat("%.1f", row->measure);
    OWNED(free)
    char *range = xformat("%" PRIx64 "-%" PRIx64, address_of(functions, row->first),
                          address_of(functions, row->last));
    OWNED(free)
    char *where = function->symbol.is_named
                      ? xformat("%s, %s to %s (%s)", function->name, line_of(functions, row->first),
                                line_of(functions, row->last), function_object(function))
                      : xstrdup(function->name);
    COLUMNS_PRINT(out, columns, short_format("%.2f%%", percent_of(row->count, all)).text,
                  short_format("%" PRIu64, row->count).text, measure, range, where);
}

void flow_print_text(FILE *out, const struct functions *functions, enum flow_view view,
                     size_t max_rows)
{
    OWNED(vector) flow_rows rows = {0};
    collect(functions->profile, view, &rows);
    uint64_t all = 0;
    vector_each(row, &rows)
        all += row->count;
    COLUMNS_PRINT(out, columns, "Share", view == FLOW_LOOPS ? "Iterations" : "Runs",
                  view == FLOW_LOOPS ? "Trips" : "Cycles", "Addresses",
                  view == FLOW_LOOPS ? "Loop" : "Block");
    size_t shown = MIN(rows.count, max_rows ?: SIZE_MAX);
    for (size_t i = 0; i < shown; i++)
        print_row(out, functions, &rows.items[i], all, view == FLOW_LOOPS ? "many" : "-");
    if (shown < rows.count)
        fprintf(out, "and %s more; --all shows them\n", text_of_count(rows.count - shown).text);
}

json_t *flow_to_json(const struct functions *functions, enum flow_view view)
{
    OWNED(vector) flow_rows rows = {0};
    collect(functions->profile, view, &rows);
    json_t *list = json_array();
    vector_each(row, &rows) {
        const struct function *function = frame_function(functions, row->first);
        json_array_append_new(
            list, json_pack("{sosososososososo}", "symbol", json_text(function->name), "dso",
                            json_text(function_object(function)), "first",
                            json_address(address_of(functions, row->first)), "last",
                            json_address(address_of(functions, row->last)), "first_line",
                            json_text(line_of(functions, row->first)), "last_line",
                            json_text(line_of(functions, row->last)), "count",
                            json_count(row->count), view == FLOW_LOOPS ? "trips" : "cycles",
                            isnan(row->measure) ? json_null() : json_real(row->measure)));
    }
    return json_pack("{so}", view == FLOW_LOOPS ? "loops" : "blocks", list);
}
