#include "stat/render/rates.h"

#include "base/text.h"

enum { CACHE_MISS = PERF_COUNT_HW_CACHE_RESULT_MISS << 16 };

static const struct ratio {
    uint32_t of, to; /* hardware events */
    double factor;
    const char *unit;
} ratios[] = {
    {PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES, 1, "insn per cycle"},
    {PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 100, "% of all branches"},
    {PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES, 100, "% of all cache refs"},
    {PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, PERF_COUNT_HW_CPU_CYCLES, 100,
     "% frontend cycles idle"},
    {PERF_COUNT_HW_STALLED_CYCLES_BACKEND, PERF_COUNT_HW_CPU_CYCLES, 100, "% backend cycles idle"},
};

double count_value(const struct counts *counts, const struct count_row *row, size_t index)
{
    double mean = spread_mean(&row->counts.items[index].values);
    return row->calls ? mean * (double)row->calls / (double)MAX(counts->elapsed.count, 1) : mean;
}

double count_running_percent(const struct count *count)
{
    return count->enabled ? percent_of(count->running, count->enabled) : 100;
}

/* The count of the event that differs from this one only in its config; 0 if there is none. */
static double partner_value(const struct counts *counts, const struct count_row *row, size_t index,
                            uint32_t config)
{
    const struct perf_event_attr *own = &counts->events->items[index].attr;
    for (size_t i = 0; i < counts->events->count; i++) {
        const struct perf_event_attr *other = &counts->events->items[i].attr;
        if (other->type == own->type && other->config == (own->config >> 32 << 32 | config) &&
            counts->events->items[i].spec->core_pmu ==
                counts->events->items[index].spec->core_pmu &&
            other->exclude_user == own->exclude_user &&
            other->exclude_kernel == own->exclude_kernel && !count_problem(counts, row, i))
            return count_value(counts, row, i);
    }
    return 0;
}

static double cpu_nanoseconds(const struct counts *counts, const struct count_row *row)
{
    for (size_t i = 0; i < counts->events->count; i++)
        if (attr_is_clock(&counts->events->items[i].attr) && !count_problem(counts, row, i))
            return count_value(counts, row, i);
    return 0;
}

static struct rate quotient(double part, double whole, const char *unit)
{
    return whole > 0 ? (struct rate){part / whole, unit} : (struct rate){0};
}

static struct rate per_second(double value, double nanoseconds)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    struct rate rate = quotient(value * 1e9, nanoseconds, units[0]);
    for (size_t i = 1; i < ARRAY_SIZE(units) && rate.value >= 1000; i++)
        rate = (struct rate){rate.value / 1000, units[i]};
    return rate;
}

struct rate count_rate(const struct counts *counts, const struct count_row *row, size_t index)
{
    const struct counted_event *event = &counts->events->items[index];
    uint32_t type = event->attr.type, config = (uint32_t)event->attr.config;
    double value = count_value(counts, row, index);
    struct rate rate = {0};
    if (count_problem(counts, row, index))
        return rate;
    if (attr_is_clock(&event->attr))
        return quotient(value, row->calls ? 0 : spread_mean(&counts->measured), "CPUs utilized");
    for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++)
        if (type == PERF_TYPE_HARDWARE && config == ratio->of)
            rate = quotient(value * ratio->factor, partner_value(counts, row, index, ratio->to),
                            ratio->unit);
    if (type == PERF_TYPE_HW_CACHE && (config & CACHE_MISS))
        rate = quotient(value * 100, partner_value(counts, row, index, config & ~CACHE_MISS),
                        "% of all accesses");
    /* The clock also runs while a task is on the other kind of core. */
    if (rate.unit || event->spec->unit || (event->spec->core_pmu && row->cpu < 0))
        return rate;
    if (type == PERF_TYPE_HARDWARE && config == PERF_COUNT_HW_CPU_CYCLES)
        return quotient(value, cpu_nanoseconds(counts, row), "GHz");
    return per_second(value, cpu_nanoseconds(counts, row));
}
