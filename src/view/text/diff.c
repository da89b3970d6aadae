#include "view/text/diff.h"

#include "base/format/columns.h"
#include "os/clock.h"

#include <math.h>

/* Two would mark one unchanged function in twenty. The page's model.js has the same rule. */
enum { NOISE_DEVIATIONS = 3 };
/* Waits are measured, so only the lateness of timers and wake-ups blurs them. */
static const double wait_jitter_ns = NS_PER_MS, wait_jitter_share = 0.02;
enum { NAME_COLUMNS = 100 };

static double change_of(const struct diff_row *row)
{
    return (double)row->sides[1].period - (double)row->sides[0].period;
}

static int by_change(const void *first, const void *second)
{
    const struct diff_row *a = first, *b = second;
    return COMPARE(fabs(change_of(b)), fabs(change_of(a))) ?: strcmp(a->name, b->name)
                                                                  ?: strcmp(a->object, b->object);
}

static void add_totals(struct diff *diff)
{
    const struct outline *outline = diff->outline;
    OWNED(free) struct weight *before = outline_totals(outline, 0);
    OWNED(free) struct weight *after = outline_totals(outline, 1);
    OWNED(free) uint64_t *waits = outline_waits(outline);
    OWNED(free) uint32_t *ends = xcalloc(diff->rows.count + 1, sizeof(*ends));
    for (uint32_t id = 1; id < tree_size(&outline->stacks); id++) {
        uint32_t function = outline_leaf(outline, id)->function;
        if (id < ends[function])
            continue; /* recursion counts once */
        ends[function] = outline->ends.items[id];
        struct diff_row *row = &diff->rows.items[function - 1];
        weight_add(&row->sides[0], before[id]);
        weight_add(&row->sides[1], after[id]);
        row->waited += waits[id];
    }
}

/*
 * Blocked time is that of the program's own function. Preempted time, and a stack without such a
 * function, go to the innermost outside the kernel, or else to the innermost of all. The page's
 * model.js has the same rule.
 */
static uint32_t waiter_of(const struct outline *outline, uint32_t wait)
{
    uint32_t innermost = tree_caller(&outline->stacks, wait), in_user_code = 0;
    bool is_blocked = outline_leaf_function(outline, wait)->waits_for_its_caller;
    for (uint32_t stack = innermost; stack; stack = tree_caller(&outline->stacks, stack)) {
        const struct outline_function *function = outline_leaf_function(outline, stack);
        if (is_blocked && !function->waits_for_its_caller)
            return stack;
        if (!in_user_code && function->kind != KIND_KERNEL && function->kind != KIND_GROUP)
            in_user_code = stack;
    }
    return in_user_code ?: innermost;
}

static void add_own(struct diff *diff)
{
    const struct outline *outline = diff->outline;
    vector_each(sample, &outline->samples) {
        bool is_wait = outline_is_off_cpu(outline, sample->stack);
        uint32_t stack = is_wait ? waiter_of(outline, sample->stack) : sample->stack;
        struct diff_row *row = &diff->rows.items[outline_leaf(outline, stack)->function - 1];
        weight_add(&row->sides[outline->threads.items[sample->thread].side], sample->weight);
        row->waited += is_wait ? sample->weight.period : 0;
    }
}

void diff_build(struct diff *diff, const struct outline *comparison, bool children)
{
    *diff =
        (struct diff){comparison, .total = {.sides = {comparison->sides[0], comparison->sides[1]}}};
    for (int side = 0; side < 2; side++)
        diff->total.waited += comparison->sides[side].period - comparison->running[side].period;
    for (uint32_t id = 1; id <= comparison->functions.values.count; id++) {
        const struct outline_function *function = outline_function(comparison, id);
        vector_push(&diff->rows, {.name = outline_text(comparison, function->name),
                                  .object = outline_text(comparison, function->object)});
    }
    if (children)
        add_totals(diff);
    else
        add_own(diff);
    size_t kept = 0;
    vector_each(row, &diff->rows)
        if (row->sides[0].samples || row->sides[1].samples)
            diff->rows.items[kept++] = *row;
    diff->rows.count = kept;
    vector_sort(&diff->rows, by_change);
}

void diff_cleanup(struct diff *diff)
{
    vector_free(&diff->rows);
}

static double mean_period(struct weight weight)
{
    return (double)weight.period / (double)MAX(weight.samples, 1);
}

/*
 * The largest change that measuring alone would explain. If nothing changed, the time on the CPU is
 * on both sides a Poisson count of the same amount, at their own rates.
 */
static double noise_of(const struct outline *comparison, struct change change)
{
    double waited = (double)change.waited / 2,
           ran = fmax(((double)change.before + (double)change.after) / 2 - waited, 0),
           periods = mean_period(comparison->running[0]) + mean_period(comparison->running[1]);
    return NOISE_DEVIATIONS * sqrt(ran * periods) +
           (change.waited ? wait_jitter_ns + wait_jitter_share * waited : 0);
}

bool diff_is_noise(const struct outline *comparison, struct change change)
{
    return fabs((double)change.after - (double)change.before) <= noise_of(comparison, change);
}

static struct change row_change(const struct diff_row *row)
{
    return (struct change){row->sides[0].period, row->sides[1].period, row->waited};
}

bool diff_row_is_noise(const struct diff *diff, const struct diff_row *row)
{
    return diff_is_noise(diff->outline, row_change(row));
}

static double row_growth(const struct diff_row *row)
{
    return 100 * change_of(row) / (double)MAX(row->sides[0].period, 1);
}

double diff_growth(const struct diff *diff)
{
    return row_growth(&diff->total);
}

static double row_share(const struct diff *diff, const struct diff_row *row, int side)
{
    return percent_of(row->sides[side].period, diff->total.sides[side].period);
}

static struct short_text signed_amount(const struct outline *outline, double change)
{
    return change == 0 ? (struct short_text){"0"}
                       : short_format("%s%s", change < 0 ? "-" : "+",
                                      outline_amount(outline, fabs(change)).text);
}

static struct short_text growth_text(const struct diff_row *row)
{
    return !row->sides[0].samples   ? (struct short_text){"new"}
           : !row->sides[1].samples ? (struct short_text){"gone"}
                                    : short_format("%+.1f%%", row_growth(row));
}

static void print_row(FILE *out, const struct diff *diff, const struct diff_row *row,
                      const struct column *columns)
{
    const struct outline *outline = diff->outline;
    OWNED(free) char *name = text_shortened(row->name, NAME_COLUMNS);
    COLUMNS_PRINT(out, columns, diff_row_is_noise(diff, row) ? "~" : "",
                  signed_amount(outline, change_of(row)).text, growth_text(row).text,
                  outline_amount(outline, (double)row->sides[0].period).text,
                  outline_amount(outline, (double)row->sides[1].period).text,
                  short_format("%.1f%%", row_share(diff, row, 1)).text,
                  short_format("%+.1f", row_share(diff, row, 1) - row_share(diff, row, 0)).text,
                  name, row->object);
}

void diff_print(FILE *out, const struct diff *diff, char *const paths[static 2],
                double percent_limit)
{
    const struct outline *outline = diff->outline;
    size_t width = 9;
    for (int side = 0; side < 2; side++) {
        struct short_text total = outline_amount(outline, (double)outline->sides[side].period);
        width = MAX(width, strlen(total.text) + 1);
        field_print(out, (struct column){.width = 7},
                    side ? "After:" : "Before:", "%s: %s of %s in %s samples", paths[side],
                    total.text, outline_text(outline, outline->event_name),
                    text_of_count(outline->sides[side].samples).text);
    }
    fprintf(out, "Change: %s (%s)%s\n\n", signed_amount(outline, change_of(&diff->total)).text,
            growth_text(&diff->total).text,
            diff_row_is_noise(diff, &diff->total) ? ", within sampling noise" : "");
    const struct column columns[] = {{0, 1, ALIGN_LEFT},
                                     {1, width, ALIGN_RIGHT},
                                     {1, 8, ALIGN_RIGHT},
                                     {1, width, ALIGN_RIGHT},
                                     {1, width, ALIGN_RIGHT},
                                     {1, 7, ALIGN_RIGHT},
                                     {1, 6, ALIGN_RIGHT},
                                     {.gap = 2},
                                     {.gap = 2}};
    COLUMNS_PRINT(out, columns, "", "Change", "", "Before", "After", "Share", "Points", "Function");
    size_t hidden = 0;
    bool has_noise = false;
    vector_each(row, &diff->rows) {
        if (MAX(row_share(diff, row, 0), row_share(diff, row, 1)) < percent_limit) {
            hidden++;
            continue;
        }
        has_noise |= diff_row_is_noise(diff, row);
        print_row(out, diff, row, columns);
    }
    fputs(has_noise || hidden ? "\n" : "", out);
    if (has_noise)
        fputs("~ marks a change that is within sampling noise.\n", out);
    if (hidden)
        fprintf(out, "Functions below %g%%: %s. --percent-limit 0 shows them.\n", percent_limit,
                text_of_count(hidden).text);
}

static json_t *row_json(const struct diff *diff, const struct diff_row *row, json_t *object)
{
    for (int side = 0; side < 2; side++)
        json_put(object, side ? "after" : "before",
                 json_pack("{sososf}", "samples", json_count(row->sides[side].samples), "period",
                           json_count(row->sides[side].period), "share",
                           row_share(diff, row, side)));
    json_put(object, "change", json_real(change_of(row)));
    json_put(object, "change_percent",
             row->sides[0].period ? json_real(row_growth(row)) : json_null());
    json_put(object, "share_change", json_real(row_share(diff, row, 1) - row_share(diff, row, 0)));
    json_put(object, "noise", json_real(round(noise_of(diff->outline, row_change(row)))));
    json_put(object, "within_noise", json_boolean(diff_row_is_noise(diff, row)));
    return object;
}

json_t *diff_json(const struct diff *diff, char *const paths[static 2])
{
    const struct outline *outline = diff->outline;
    json_t *rows = json_array();
    vector_each(row, &diff->rows)
        json_array_append_new(rows,
                              row_json(diff, row,
                                       json_pack("{soso}", "symbol", json_text(row->name), "dso",
                                                 json_text(*row->object ? row->object : NULL))));
    return json_pack("{s[oo]sosssoso}", "files", json_text(paths[0]), json_text(paths[1]), "event",
                     json_text(outline_text(outline, outline->event_name)), "unit",
                     outline->is_time ? "ns" : "events", "total",
                     row_json(diff, &diff->total, json_object()), "rows", rows);
}
