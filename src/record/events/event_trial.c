#include "record/events/event_trial.h"

#include "record/events/event_open.h"

#include <errno.h>

struct event_trial event_trial_of(const struct event_spec *spec, struct perf_event_attr attr,
                                  int pid, int cpu)
{
    const struct perf_event_attr *own = &spec->attr;
    attr.type = own->type;
    attr.config = own->config;
    attr.config1 = own->config1;
    attr.config2 = own->config2;
    attr.bp_type = own->bp_type;
    attr.exclude_user = own->exclude_user;
    attr.exclude_kernel = own->exclude_kernel;
    attr.exclude_hv = own->exclude_hv;
    attr.exclude_idle = own->exclude_idle;
    attr.exclude_host = own->exclude_host;
    /* Apple's PMU counts nothing unless guests are left out. */
    attr.exclude_guest = spec->has_guest_choice ? own->exclude_guest : 1;
    attr.pinned = own->pinned;
    attr.exclusive = own->exclusive;
    attr.precise_ip = spec->wants_most_precise ? 3 : own->precise_ip;
    if (!attr.sample_period) {
        attr.precise_ip = 0; /* the kernel allows it only for sampling */
    } else if (own->sample_period) {
        attr.freq = own->freq;
        attr.sample_period = own->sample_period;
    }
    return (struct event_trial){spec, attr, pid, .cpu = event_spec_cpu_for_trial(spec, cpu)};
}

bool event_is_refused(int failure)
{
    return failure == EINVAL || event_is_absent(failure);
}

/* Each of these tries the trial as it is, and then gives up one thing. Only success changes it. */

static int try_once(struct event_trial *trial)
{
    struct perf_event_attr leader = trial->leader ? *trial->leader : (struct perf_event_attr){0};
    OWNED(close) int group = trial->leader ? event_open(&leader, trial->pid, trial->cpu, -1) : -1;
    OWNED(close) int fd = event_open(&trial->attr, trial->pid, trial->cpu, group);
    return fd < 0 ? errno : 0;
}

static int try_instead(struct event_trial *trial, struct event_trial other,
                       int attempt(struct event_trial *))
{
    int failure = attempt(&other);
    if (!failure)
        *trial = other;
    return failure;
}

/* Some PMUs, such as AMD's IBS, cannot leave guests out. */
static int try_with_guests(struct event_trial *trial)
{
    int failure = try_once(trial);
    if (!event_is_refused(failure) || !trial->attr.exclude_guest || trial->spec->has_guest_choice)
        return failure;
    struct event_trial other = *trial;
    other.attr.exclude_guest = 0;
    return try_instead(trial, other, try_once);
}

/* Arm's driver knows extended types from Linux 6.6. Before that, the CPU chooses the PMU. */
static int try_without_extended_type(struct event_trial *trial)
{
    int failure = try_with_guests(trial);
    if (!event_is_refused(failure) || !attr_is_generic_hardware(&trial->attr) ||
        !(trial->attr.config >> PERF_PMU_TYPE_SHIFT) || !trial->spec->cpus.count)
        return failure;
    struct event_trial other = *trial;
    other.attr.config &= PERF_HW_EVENT_MASK;
    other.cpu = trial->cpu < 0 ? (int)trial->spec->cpus.items[0] : trial->cpu;
    other.lost_extended_type = true;
    return try_instead(trial, other, try_with_guests);
}

/* Precision goes last, since the user asked for it and for none of the above. */
static int try_less_precise(struct event_trial *trial)
{
    struct event_trial other = *trial;
    /* Newer kernels treat a call chain as a way into the kernel, unless told so too. */
    if (other.attr.exclude_kernel && (other.attr.sample_type & PERF_SAMPLE_CALLCHAIN))
        other.attr.exclude_callchain_kernel = 1;
    for (;; other.attr.precise_ip--) {
        int failure = try_instead(trial, other, try_without_extended_type);
        if (!event_is_refused(failure) || !other.attr.precise_ip)
            return failure;
    }
}

int event_trial_run(struct event_trial *trial)
{
    int failure = try_less_precise(trial);
    if (!event_is_forbidden(failure) || trial->spec->has_levels)
        return failure;
    struct event_trial other = *trial;
    other.attr.exclude_kernel = other.attr.exclude_hv = other.lost_kernel = true;
    int again = try_instead(trial, other, try_less_precise);
    /* From other PMUs, EINVAL means that they cannot leave the kernel out. */
    if (again == EINVAL && !event_spec_is_of_cores(trial->spec))
        return failure;
    if (again)
        trial->attr = other.attr; /* to tell which permission is missing */
    return again;
}
