#include "record/events/event_diagnosis.h"

#include "record/events/event_open.h"
#include "record/events/pmu_probe.h"

#include <sched.h>

enum { HARMLESS_PERIOD = 1 << 20 };

/* Each of these takes one demand from the trial. It returns the cause if the trial then succeeds,
 * or NULL if there was no such demand. */

static const char *without_branches(struct event_trial *trial)
{
    if (!(trial->attr.sample_type & PERF_SAMPLE_BRANCH_STACK))
        return NULL;
    trial->attr.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
    trial->attr.branch_sample_type = 0;
    return BRANCH_STACKS_REFUSED;
}

static const char *without_stacks(struct event_trial *trial)
{
    const uint64_t fields = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    if (!(trial->attr.sample_type & fields))
        return NULL;
    trial->attr.sample_type &= ~fields;
    trial->attr.sample_regs_user = trial->attr.sample_stack_user = 0;
    trial->attr.exclude_callchain_user = 1;
    return "it cannot have stacks; try --call-graph none";
}

static const char *with_idle(struct event_trial *trial)
{
    if (!trial->attr.exclude_idle)
        return NULL;
    trial->attr.exclude_idle = 0;
    return "its PMU cannot leave out idle time; drop the modifier I";
}

static const char *with_other_guests(struct event_trial *trial)
{
    if (!trial->spec->has_guest_choice)
        return NULL;
    trial->attr.exclude_host = 0;
    trial->attr.exclude_guest = !trial->attr.exclude_guest;
    return "its PMU cannot tell guests from the host; drop the modifiers G and H";
}

static const char *with_all_levels(struct event_trial *trial)
{
    struct perf_event_attr *attr = &trial->attr;
    if (!trial->spec->has_levels)
        return NULL;
    attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 0;
    return "its PMU cannot tell user space from the kernel; drop the modifiers u, k and h";
}

static const char *with_a_long_period(struct event_trial *trial)
{
    bool had_frequency = trial->attr.freq;
    if (!trial->attr.sample_period)
        return NULL;
    trial->attr.freq = 0;
    trial->attr.sample_period = HARMLESS_PERIOD;
    return had_frequency ? "the kernel refuses that frequency for it; try a lower one, or -c"
                         : "its PMU refuses that period; try a longer one";
}

static const char *on_a_whole_cpu(struct event_trial *trial)
{
    if (trial->pid < 0)
        return NULL;
    trial->pid = -1;
    trial->cpu =
        trial->cpu < 0 ? event_spec_cpu_for_trial(trial->spec, sched_getcpu()) : trial->cpu;
    return "its PMU serves whole CPUs, not tasks; use -a";
}

static const char *without_sampling(struct event_trial *trial)
{
    if (!trial->attr.sample_period)
        return NULL;
    trial->attr.sample_period = trial->attr.sample_type = trial->attr.precise_ip = 0;
    return "its PMU can count it, but not interrupt; use `sonde stat`";
}

/* Intel's topdown-retiring and its like are fields of a register that belongs to `slots`. */
static bool is_topdown_metric(const struct perf_event_attr *attr)
{
#ifdef __x86_64__
    return attr->type == PERF_TYPE_RAW && (attr->config & ~0x700ULL) == 0x8000;
#else
    (void)attr;
    return false;
#endif
}

const char *event_diagnose(struct event_trial trial, int failure)
{
    static const char *(*const concessions[])(struct event_trial *) = {
        with_a_long_period, without_branches, without_stacks, with_idle,
        with_other_guests,  with_all_levels,  on_a_whole_cpu, without_sampling};
    bool is_of_cores = event_spec_is_of_cores(trial.spec);
    if (is_of_cores && !pmu_exists())
        return "this machine has no PMU, as is usual in a virtual one";
    /* They add up, so the one that brings success is certainly needed. */
    for (size_t i = 0; i < ARRAY_SIZE(concessions); i++) {
        struct event_trial other = trial;
        const char *cause = concessions[i](&other);
        int again = cause ? event_trial_run(&other) : failure;
        if (!again)
            return cause;
        trial = event_is_refused(again) ? other : trial;
    }
    if (is_topdown_metric(&trial.attr))
        return "it can only be counted, and in a group that `slots` leads: "
               "'{slots,topdown-retiring}'";
    return is_of_cores                ? "this machine's PMU has no such event"
           : event_is_absent(failure) ? "this machine has no such event"
                                      : NULL;
}
