#include "capture/cpu_gaps.h"

#include "base/clock.h"

#include <math.h>

/* A smaller gap is within what starting a program and the kernel's rounding account for. */
#define MIN_GAP (20 * NS_PER_MS)
static const double min_gap_percent = 10;

struct blame {
    struct cpu_coverage *coverage;
    uint64_t left;
};

static void blame_on(struct blame *blame, enum gap_cause cause, uint64_t at_most)
{
    blame->coverage->gaps[cause] = MIN(at_most, blame->left);
    blame->left -= blame->coverage->gaps[cause];
}

/* Those causes come first whose size is known best. */
static void explain(const struct intake *intake, struct cpu_time used, uint64_t period,
                    struct blame *blame)
{
    const struct record_losses *losses = &intake->losses;
    const struct event *clock = intake->clock;
    uint64_t total = used.user + used.system;
    /* The tasks' events also count the time for which they give no sample. */
    uint64_t followed = intake->ptrace
                            ? total
                            : sampler_count(intake->sampler, clock) + intake->sampled_on_whole_cpus;
    uint64_t unfollowed = total - MIN(followed, total);
    bool hides_kernel = !intake->ptrace && clock->attr.exclude_kernel;
    blame_on(blame, GAP_SETUID, intake->setuid_programs ? unfollowed : 0);
    blame_on(blame, GAP_LOST_SAMPLES, (losses->in_rings + losses->in_queue) * period);
    blame_on(blame, GAP_HIDDEN_KERNEL, hides_kernel ? used.system : 0);
    blame_on(blame, GAP_BETWEEN_TICKS, intake->ptrace ? UINT64_MAX : 0);
    blame_on(blame, GAP_THROTTLING, losses->throttles ? UINT64_MAX : 0);
    if (!hides_kernel && !intake->setuid_programs && !intake->whole_cpus.was_on)
        blame_on(blame, GAP_EXITS, intake->family.exits ? unfollowed : 0);
    /* On each CPU, a task leaves up to a period unfinished. */
    uint64_t tasks =
        MAX(intake->family.exits, intake->family.threads.count) - intake->whole_cpus.exits_while_on;
    blame_on(blame, GAP_SHORT_TASKS, tasks * intake->sampler->cpus.count * period);
    blame_on(blame, GAP_LATE_TIMER, losses->skipped_periods * period);
    /* The kernel's split into user and system time is itself only sampled. */
    bool is_noise = blame->left < blame->coverage->gaps[GAP_HIDDEN_KERNEL];
    blame->coverage->gaps[is_noise ? GAP_HIDDEN_KERNEL : GAP_UNEXPLAINED] += blame->left;
}

/* NULL if there is none that stands for time, or the user chose to leave some of it out. */
static const struct planned_event *time_event(const struct intake *intake)
{
    vector_each(planned, &intake->sampler->plan.events) {
        const struct perf_event_attr *attr = &planned->attr;
        bool is_cycles =
            attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
        if (planned->spec && (intake->clock ? planned->event == intake->clock : is_cycles))
            return attr->exclude_user || (attr->exclude_kernel && !planned->spec->lost_kernel)
                       ? NULL
                       : planned;
    }
    return NULL;
}

struct cpu_coverage cpu_gaps_find(const struct intake *intake, struct cpu_time used)
{
    struct cpu_coverage coverage = {.setuid_programs = intake->setuid_programs};
    const struct planned_event *planned = time_event(intake);
    const struct perf_event_attr *attr = intake->clock ? &intake->clock->attr : NULL;
    /* Following branches in software is most of what such a thread's CPU time goes to. */
    if (intake->ptrace ? !attr || attr->branch_sample_type : !planned)
        return coverage;
    /* Cycles do not tell time, but it is known if they leave out the kernel. */
    if (!attr && !planned->attr.exclude_kernel)
        return coverage;
    coverage.used = used.user + used.system;
    coverage.sampled = attr ? intake->sampled_time : used.user;
    uint64_t period = !attr ? 0 : attr->freq ? NS_PER_S / attr->sample_freq : attr->sample_period;
    /* On whole CPUs, it is chance which thread a sample hits. */
    double error =
        2 * (double)period +
        (intake->whole_cpus.was_on ? 3 * sqrt((double)period * (double)coverage.used) : 0);
    struct blame blame = {&coverage, coverage.used - MIN(coverage.sampled, coverage.used)};
    if (blame.left < MIN_GAP || (double)blame.left < error ||
        percent_of(blame.left, coverage.used) < min_gap_percent)
        return coverage;
    if (attr)
        explain(intake, used, period, &blame);
    else
        blame_on(&blame, GAP_HIDDEN_KERNEL, UINT64_MAX);
    return coverage;
}
