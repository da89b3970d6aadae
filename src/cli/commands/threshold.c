#include "cli/commands/threshold.h"

#include "cli/messages.h"
#include "os/clock.h"
#include "profile/input/losses.h"

#include <math.h>

/* Less than this is within what starting a program takes, and the kernel's rounding. */
static const double min_growth_ns = 10 * NS_PER_MS;
/* Runs of one program miss the same time only to within this share of it. */
static const double usual_gap_change = 0.25;
/* The recorder leaves out a few samples, such as those after the end of --duration. */
static const double min_whole_share = 0.98;

char *threshold_obstacle(const struct recording *before, const struct recording *after,
                         const char **advice)
{
    for (int side = 0; side < 2; side++) {
        const struct recording *recording = side ? after : before;
        OWNED(free) char *cause = recording_why_incomplete(recording, advice);
        if (cause)
            return xformat("%s: %s", recording->path, cause);
    }
    if (run_ends_are_alike(before->header->facts.end, after->header->facts.end))
        return NULL;
    OWNED(free) char *first = run_end_text(before->header->facts.end);
    OWNED(free) char *second = run_end_text(after->header->facts.end);
    *advice = before->header->facts.end.kind == END_DURATION ||
                      after->header->facts.end.kind == END_DURATION
                  ? "record both without --duration, or both for a time that they outlast"
                  : "end both runs in the same way";
    return xformat("the runs ended differently (%s: %s; %s: %s)", before->path, first, after->path,
                   second);
}

static double growth_percent(double before, double after)
{
    return 100 * (after - before) / fmax(before, 1);
}

static bool is_of_cpu_time(const struct compared_runs *runs)
{
    return runs->diff->outline->is_time ? runs->filter->time_kind != TIME_OFF_CPU
                                        : runs->events[1]->unit == UNIT_CYCLES;
}

/* Whether the totals hold all the samples that the kernel's figures were held against. */
static bool is_of_whole_runs(const struct compared_runs *runs)
{
    const struct outline *outline = runs->diff->outline;
    for (int side = 0; side < 2; side++) {
        const struct cpu_coverage *coverage = &runs->sides[side]->header->facts.cpu_coverage;
        bool is_part = outline->is_time ? (double)outline->running[side].period <
                                              min_whole_share * (double)coverage->sampled
                                        : filter_is_set(runs->filter);
        if (!coverage->used || is_part)
            return false;
    }
    return true;
}

/* In nanoseconds. Cycles do not tell time, so they stand for their share of the sampled time. */
static double time_of(const struct compared_runs *runs, int side)
{
    const struct recording *recording = runs->sides[side];
    struct weight total = runs->diff->total.sides[side];
    if (runs->diff->outline->is_time)
        return (double)total.period;
    return (double)recording->header->facts.cpu_coverage.sampled * (double)total.samples /
           (double)MAX(recording->totals.samples, 1);
}

/* With the kernel's figure in place of the samples. */
static double true_time_of(const struct compared_runs *runs, int side)
{
    const struct outline *outline = runs->diff->outline;
    uint64_t waited =
        outline->is_time ? outline->sides[side].period - outline->running[side].period : 0;
    return (double)(runs->sides[side]->header->facts.cpu_coverage.used + waited);
}

static bool has_grown_unsampled(const struct compared_runs *runs, double percent)
{
    double before = true_time_of(runs, 0), after = true_time_of(runs, 1);
    if (after - before < min_growth_ns || growth_percent(before, after) <= percent)
        return false;
    OWNED(free) char *causes = cpu_coverage_causes(&runs->sides[1]->header->facts.cpu_coverage);
    say("with the time that samples miss, the total grew by %.1f%% (from %s to %s), which is above "
        "%g%%%s%s",
        growth_percent(before, after), text_of_duration(before).text, text_of_duration(after).text,
        percent, *causes ? "; they miss " : "", causes);
    return true;
}

/* Nothing says where in a run the missed time was, so all that it grew by may be in this part. */
static struct error *check_part(const struct compared_runs *runs, double percent)
{
    const struct filter *filter = runs->filter;
    bool leaves_out_kernel =
        ((filter->symbols.count || filter->objects.count) && !filter->matches_callers) ||
        !runs->sides[0]
             ->header->facts.cpu_coverage.used; /* then it is taken to miss the same there */
    double gaps[2];
    for (int side = 0; side < 2; side++) {
        const struct cpu_coverage *coverage = &runs->sides[side]->header->facts.cpu_coverage;
        gaps[side] = (double)(cpu_coverage_gap(coverage) -
                              (leaves_out_kernel ? cpu_coverage_gap_in_kernel(coverage) : 0));
    }
    /* A gap that is too small to have been given a cause is still shared. */
    const struct cpu_coverage *first = &runs->sides[0]->header->facts.cpu_coverage;
    if (!cpu_coverage_gap(first))
        gaps[0] = (double)(first->used - MIN(first->sampled, first->used));
    double more = gaps[1] - gaps[0];
    if (more < fmax(min_growth_ns, usual_gap_change * gaps[0]) ||
        growth_percent(time_of(runs, 0), time_of(runs, 1) + more) <= percent)
        return NULL;
    OWNED(free) char *causes = cpu_coverage_causes(&runs->sides[1]->header->facts.cpu_coverage);
    return error_new(ERROR_UNSUPPORTED,
                     "--fail-above cannot judge this: the samples of %s miss %s more than those of "
                     "%s are known to, which may hide a growth above %g%%; they miss %s",
                     runs->sides[1]->path, text_of_duration(more).text, runs->sides[0]->path,
                     percent, causes);
}

/* Samples that see little of a run, or more of one run than of the other, say less than the kernel.
 */
static bool is_kernels_figure_better(const struct compared_runs *runs)
{
    const struct cpu_coverage *a = &runs->sides[0]->header->facts.cpu_coverage,
                              *b = &runs->sides[1]->header->facts.cpu_coverage;
    return is_of_cpu_time(runs) && is_of_whole_runs(runs) &&
           (cpu_coverage_gap(a) || cpu_coverage_gap(b)) &&
           (runs->events[0]->excludes_kernel != runs->events[1]->excludes_kernel ||
            diff_row_is_noise(runs->diff, &runs->diff->total));
}

struct error *threshold_judge(const struct compared_runs *runs, double percent, bool *is_above)
{
    const struct diff *diff = runs->diff;
    *is_above = diff_growth(diff) > percent;
    if (*is_above && is_kernels_figure_better(runs) &&
        growth_percent(true_time_of(runs, 0), true_time_of(runs, 1)) <= percent) {
        say("the samples grew by %.1f%%, but they miss time; by the kernel's figure the total went "
            "from %s to %s, which is not above %g%%",
            diff_growth(diff), text_of_duration(true_time_of(runs, 0)).text,
            text_of_duration(true_time_of(runs, 1)).text, percent);
        *is_above = false;
        return NULL;
    }
    if (*is_above)
        say("the total grew by %.1f%%, which is above %g%%%s", diff_growth(diff), percent,
            diff_row_is_noise(diff, &diff->total)
                ? ", but within sampling noise: record more samples"
                : "");
    if (*is_above || !is_of_cpu_time(runs))
        return NULL;
    if (!is_of_whole_runs(runs))
        return check_part(runs, percent);
    *is_above = has_grown_unsampled(runs, percent);
    return NULL;
}
