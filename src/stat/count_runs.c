#include "stat/count_runs.h"

#include "base/text.h"

static void spread_merge(struct spread *sum, const struct spread *more)
{
    if (!sum->count)
        *sum = *more;
    else if (more->count == 1)
        spread_add(sum, more->sum);
    else if (more->count)
        *sum = (struct spread){
            .count = sum->count + more->count,
            .sum = sum->sum + more->sum,
            .squares = sum->squares + more->squares +
                       pow(spread_mean(sum) - spread_mean(more), 2) * (double)sum->count *
                           (double)more->count / (double)(sum->count + more->count),
            .least = MIN(sum->least, more->least),
            .most = MAX(sum->most, more->most),
        };
}

/* Another run nearly always has its rows in the same order, so the search starts at `guess`. */
static struct count_row *same_row(count_rows *rows, const struct count_row *wanted, size_t guess)
{
    for (size_t i = 0; i < rows->count; i++) {
        struct count_row *row = &rows->items[(guess + i) % rows->count];
        if (row->tid == wanted->tid && row->cpu == wanted->cpu &&
            (row->tid >= 0 || !row->name || text_equal(row->name, wanted->name)))
            return row;
    }
    return NULL;
}

static void rows_merge(count_rows *sums, const count_rows *rows)
{
    bool is_first = !sums->count;
    size_t guess = 0;
    vector_each(row, rows) {
        struct count_row *sum = is_first ? NULL : same_row(sums, row, guess);
        sum = sum ?: count_rows_add(sums, xstrdup_or_null(row->name), row->counts.count);
        guess = (size_t)(sum - sums->items) + 1;
        sum->tid = row->tid;
        sum->cpu = row->cpu;
        sum->calls += row->calls;
        sum->unfinished_calls += row->unfinished_calls;
        for (size_t i = 0; i < row->counts.count; i++) {
            struct count *count = &sum->counts.items[i], *more = &row->counts.items[i];
            spread_merge(&count->values, &more->values);
            count->enabled += more->enabled;
            count->running += more->running;
            count->possible += more->possible;
            count->problem = count->problem ?: more->problem;
            count->is_elsewhere = more->is_elsewhere;
        }
    }
}

void count_runs_add(count_runs *runs, const struct counts *run)
{
    size_t at = 0;
    while (at < runs->count && runs->items[at].status != run->status)
        at++;
    struct counts *sum = vector_at(runs, at);
    sum->events = run->events;
    sum->status = run->status;
    sum->inexact_region_calls += run->inexact_region_calls;
    rows_merge(&sum->total, &run->total);
    rows_merge(&sum->parts, &run->parts);
    rows_merge(&sum->regions, &run->regions);
    spread_merge(&sum->elapsed, &run->elapsed);
    spread_merge(&sum->measured, &run->measured);
    spread_merge(&sum->user, &run->user);
    spread_merge(&sum->system, &run->system);
    spread_merge(&sum->followed, &run->followed);
    spread_merge(&sum->attached, &run->attached);
    spread_merge(&sum->switches, &run->switches);
    spread_merge(&sum->faults, &run->faults);
}

static uint64_t merit(const struct counts *group)
{
    return !group->status                     ? UINT64_MAX
           : group->status == RUN_INTERRUPTED ? 0
                                              : group->elapsed.count;
}

void count_runs_choose(count_runs *runs, struct counts *chosen)
{
    struct counts *best = runs->items;
    vector_each(group, runs)
        best = merit(group) > merit(best) ? group : best;
    if (!best)
        return;
    vector_each(group, runs)
        if (group != best)
            vector_push(&best->left_out, {group->status, group->elapsed.count});
    *chosen = *best;
    *best = (struct counts){0};
    counts_sort_regions(chosen);
}

void count_runs_cleanup(count_runs *runs)
{
    vector_each(group, runs)
        counts_cleanup(group);
    vector_free(runs);
}
