#include "stat/counts.h"

#include "record/events/event_open.h"
#include "record/events/pmu_probe.h"
#include "record/tasks/switch_cost.h"

void spread_add(struct spread *spread, double value)
{
    double old_mean = spread_mean(spread);
    spread->least = spread->count ? MIN(spread->least, value) : value;
    spread->most = spread->count ? MAX(spread->most, value) : value;
    spread->count++;
    spread->sum += value;
    spread->squares += fabs((value - old_mean) * (value - spread_mean(spread)));
}

static const char *why_never_counted(void)
{
    return nmi_watchdog_is_on()
               ? "it never got a hardware counter; count fewer events at once, run longer, or free "
                 "the NMI watchdog's with `sudo sysctl kernel.nmi_watchdog=0`"
               : "it never got a hardware counter; count fewer events at once, or run longer";
}

void count_add(struct count *count, struct estimate estimate)
{
    count->enabled += estimate.enabled;
    count->running += estimate.running;
    count->possible += estimate.possible;
    if (estimate.possible && !estimate.running)
        count->problem = count->problem ?: why_never_counted();
    else
        spread_add(&count->values, estimate.value);
}

struct count_row *count_rows_add(count_rows *rows, char *name, size_t event_count)
{
    vector_push(rows, {.name = name, .tid = -1, .cpu = -1});
    vector_at(&vector_last(rows)->counts, event_count - 1);
    return vector_last(rows);
}

const char *count_problem(const struct counts *counts, const struct count_row *row, size_t index)
{
    const struct count *count = &row->counts.items[index];
    if (counts->events->items[index].problem)
        return counts->events->items[index].problem;
    if (count->is_elsewhere)
        return "its PMU does not serve the CPUs that were chosen";
    if (count->running && !count->values.sum &&
        event_spec_is_of_cores(counts->events->items[index].spec) && pmu_stands_still())
        return "this machine's PMU accepts events but counts nothing, as in some virtual machines";
    return count->values.count ? NULL : count->problem ?: "counting was never switched on";
}

double counts_missed_time(const struct counts *counts)
{
    /* Every run has a little time before its exec and in its exit. */
    const double min_missed_ns = 20e6, min_missed_share = 0.1;
    double used =
        spread_mean(&counts->user) + spread_mean(&counts->system) + spread_mean(&counts->attached);
    double missed = counts->followed.count ? used - spread_mean(&counts->followed) : 0;
    return missed >= min_missed_ns && missed >= min_missed_share * used ? missed : 0;
}

bool counts_miss_switches(const struct counts *counts)
{
    /* Starting and ending processes takes up to this long for each page that they touch. */
    const double max_exit_ns_per_fault = 5000;
    /* A thread has its events for part of each turn on a CPU, and a setuid program never. */
    const double min_followed_share = 0.1;
    double missed = counts_missed_time(counts), switches = spread_mean(&counts->switches);
    return missed <= switches * MAX_SWITCH_NS &&
           switches * USUAL_SWITCH_NS > spread_mean(&counts->faults) * max_exit_ns_per_fault &&
           spread_mean(&counts->followed) > min_followed_share * missed;
}

static int by_path(const void *first, const void *second)
{
    const char *a = ((const struct count_row *)first)->name,
               *b = ((const struct count_row *)second)->name;
    while (*a && *a == *b)
        a++, b++;
    return COMPARE(*a == '/' ? 1 : (unsigned char)*a, *b == '/' ? 1 : (unsigned char)*b);
}

void counts_sort_regions(struct counts *counts)
{
    vector_sort(&counts->regions, by_path);
}

static void count_rows_cleanup(count_rows *rows)
{
    vector_each(row, rows) {
        free(row->name);
        vector_free(&row->counts);
    }
    vector_free(rows);
}

void counts_cleanup(struct counts *counts)
{
    count_rows_cleanup(&counts->total);
    count_rows_cleanup(&counts->parts);
    count_rows_cleanup(&counts->regions);
    vector_free(&counts->left_out);
}
