#include "record/samplers/perf/cpu_gaps.h"

#include "os/clock.h"
#include "record/samplers/ptrace/ptrace_sampler.h"
#include "record/tasks/switch_cost.h"

#include <math.h>

/* A smaller gap is within what starting a program and the kernel's rounding account for. */
#define MIN_GAP (20 * NS_PER_MS)
static const double min_gap_percent = 10;
static const double usual_exit_ns = 100000, usual_freeing_ns_per_byte = 0.05;

struct blame {
    struct cpu_coverage *coverage;
    uint64_t left;
};

static void blame_on(struct blame *blame, enum gap_cause cause, uint64_t at_most)
{
    uint64_t part = MIN(at_most, blame->left);
    blame->coverage->gaps[cause] += part;
    blame->left -= part;
}

/* Tasks are without their events at each switch and at their end, so what each usually costs
 * decides between the two. */
static uint64_t share_of_exits(const struct ring_reader *reader, struct cpu_use used,
                               uint64_t unfollowed)
{
    if (!reader->family.exits)
        return 0;
    double exits = (double)reader->family.exits * usual_exit_ns +
                   (double)used.peak_memory * usual_freeing_ns_per_byte;
    double switches = (double)used.switches * USUAL_SWITCH_NS;
    uint64_t of_switches = (uint64_t)((double)unfollowed * switches / (switches + exits));
    /* The cost of freeing memory varies more, so where it leads, it also takes the error. */
    uint64_t max_switch_ns = exits > switches ? USUAL_SWITCH_NS : MAX_SWITCH_NS;
    return unfollowed - MIN(of_switches, used.switches * max_switch_ns);
}

/* Those causes come first whose size is known best. */
static void explain(const struct ring_reader *reader, struct cpu_use used, uint64_t period,
                    struct blame *blame)
{
    const struct record_losses *losses = &reader->losses;
    uint64_t unfollowed = reader->ptrace ? 0 : used.total - MIN(used.followed, used.total);
    bool hides_kernel = !reader->ptrace && reader->clock->attr.exclude_kernel;
    blame_on(blame, GAP_SETUID, reader->setuid_programs ? unfollowed : 0);
    blame_on(blame, GAP_LOST_SAMPLES, (losses->in_rings + losses->in_queue) * period);
    blame_on(blame, GAP_HIDDEN_KERNEL, hides_kernel ? used.system : 0);
    blame_on(blame, GAP_UNTRACED,
             reader->ptrace && ptrace_sampler_has_let_go(reader->ptrace) ? UINT64_MAX : 0);
    blame_on(blame, GAP_BETWEEN_TICKS, reader->ptrace ? UINT64_MAX : 0);
    blame_on(blame, GAP_THROTTLING, losses->throttles ? UINT64_MAX : 0);
    if (!hides_kernel && !reader->setuid_programs && !reader->whole_cpus.was_on)
        blame_on(blame, GAP_EXITS, share_of_exits(reader, used, unfollowed));
    /* On each CPU, a task leaves up to a period unfinished. Where the hidden kernel may have taken
     * more than is known, only the usual half of one is blamed on that. */
    uint64_t tasks =
        MAX(reader->family.exits, reader->family.threads.count) - reader->whole_cpus.exits_while_on;
    bool may_hide_more = hides_kernel && used.unsplit > used.system;
    blame_on(blame, GAP_SHORT_TASKS,
             tasks * (may_hide_more ? period / 2 : reader->sampler->cpus.count * period));
    blame_on(blame, GAP_LATE_TIMER, losses->skipped_periods * period);
    blame_on(blame, GAP_HIDDEN_KERNEL, hides_kernel ? used.unsplit : 0);
    const uint64_t *gaps = blame->coverage->gaps;
    blame_on(blame, GAP_SWITCHES,
             MIN(used.switches * MAX_SWITCH_NS,
                 unfollowed - gaps[GAP_EXITS] + used.switches * USUAL_SWITCH_NS));
    /* The kernel's split into user and system time is itself only sampled, and time that a
     * hypervisor takes makes that of exits look less. */
    enum gap_cause estimated = hides_kernel ? GAP_HIDDEN_KERNEL : GAP_EXITS;
    blame_on(blame, blame->left < gaps[estimated] ? estimated : GAP_UNEXPLAINED, UINT64_MAX);
}

/* NULL if there is none that stands for time, or the user chose to leave some of it out. */
static const struct planned_event *time_event(const struct ring_reader *reader)
{
    vector_each(planned, &reader->sampler->plan.events) {
        const struct perf_event_attr *attr = &planned->attr;
        if (planned->spec &&
            (reader->clock ? planned->event == reader->clock : attr_is_cycles(attr)))
            return attr->exclude_user || (attr->exclude_kernel && !planned->spec->lost_kernel)
                       ? NULL
                       : planned;
    }
    return NULL;
}

bool cpu_gaps_need_system_time(const struct ring_reader *reader)
{
    const struct planned_event *planned = time_event(reader);
    return planned && !reader->clock && planned->attr.exclude_kernel;
}

struct cpu_coverage cpu_gaps_find(const struct ring_reader *reader, struct cpu_use used)
{
    struct cpu_coverage coverage = {.setuid_programs = reader->setuid_programs,
                                    .is_by_root = !geteuid()};
    const struct planned_event *planned = time_event(reader);
    const struct perf_event_attr *attr = reader->clock ? &reader->clock->attr : NULL;
    /* Following branches in software is most of what such a thread's CPU time goes to. */
    if (reader->ptrace ? !attr || attr->branch_sample_type : !planned)
        return coverage;
    if (reader->setuid_programs && used.lacks_reaped)
        return coverage;
    /* Cycles do not tell time, but it is known if they leave out the kernel. */
    if (!attr && !planned->attr.exclude_kernel)
        return coverage;
    coverage.used = used.total;
    coverage.sampled = attr ? reader->sampled_time : used.total - used.system;
    uint64_t period = !attr ? 0 : attr->freq ? NS_PER_S / attr->sample_freq : attr->sample_period;
    /* On whole CPUs, it is chance which thread a sample hits. */
    double error =
        2 * (double)period +
        (reader->whole_cpus.was_on ? 3 * sqrt((double)period * (double)coverage.used) : 0);
    struct blame blame = {&coverage, coverage.used - MIN(coverage.sampled, coverage.used)};
    if (blame.left < MIN_GAP || (double)blame.left < error ||
        percent_of(blame.left, coverage.used) < min_gap_percent)
        return coverage;
    if (attr)
        explain(reader, used, period, &blame);
    else
        blame_on(&blame, GAP_HIDDEN_KERNEL, UINT64_MAX);
    return coverage;
}
