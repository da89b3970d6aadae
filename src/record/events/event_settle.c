/* Settles an event with the kernel, and makes its spec say what will be measured. */
#include "record/events/event_diagnosis.h"
#include "record/events/event_open.h"
#include "record/events/event_spec.h"
#include "record/events/tracepoint_hold.h"

#include <errno.h>

/* Replaces the modifiers p and P in a name by the level that was granted, and may add u. */
static void rename_as_settled(struct event_spec *spec, unsigned precise)
{
    spec->bare_length = spec->bare_length ?: strlen(spec->name);
    const char *given = spec->name + spec->bare_length;
    OWNED(free) char *kept = xstrdup(given);
    char *end = kept;
    for (; *given; given++)
        if (!strchr(":pP", *given))
            *end++ = *given;
    *end = '\0';
    spec->name[spec->bare_length] = '\0';
    OWNED(free)
    char *modifiers = xformat("%s%s%.*s", kept, spec->lost_kernel ? "u" : "", (int)precise, "ppp");
    event_spec_name_modifiers(spec, modifiers);
}

static struct error *refusal(struct event_spec *spec, struct event_trial trial, int failure)
{
    spec->why_refused = event_is_refused(failure) ? event_diagnose(trial, failure) : NULL;
    if (!spec->why_refused)
        return event_refusal_on(spec->name, &trial.attr, trial.pid, failure);
    return error_new(ERROR_UNSUPPORTED, "cannot %s %s: %s",
                     trial.attr.sample_period ? "sample" : "count", spec->name, spec->why_refused);
}

struct error *event_spec_settle_beside(struct event_spec *spec, struct perf_event_attr *attr,
                                       const struct perf_event_attr *leader, int pid, int cpu,
                                       int *failure)
{
    *failure = 0;
    if (spec->probe.control && !spec->probe.is_defined)
        TRY(error_in(spec->name, probe_define(&spec->probe, &spec->tracepoint, &spec->attr)));
    tracepoint_hold(spec);
    struct event_trial alone = event_trial_of(spec, *attr, pid, cpu), trial = alone;
    *failure = event_trial_run(&trial);
    if (*failure == EINVAL && leader) {
        struct event_trial grouped = alone;
        grouped.leader = leader;
        *failure = event_trial_run(&grouped) ? *failure : 0;
        trial = *failure ? trial : grouped;
    }
    *attr = trial.attr;
    if (*failure) {
        attr->precise_ip = 0; /* it failed without, too */
        return refusal(spec, trial, *failure);
    }
    unsigned asked = alone.attr.precise_ip;
    spec->lost_kernel = trial.lost_kernel;
    spec->is_bound_by_cpu = trial.lost_extended_type;
    spec->lost_precise = spec->wants_most_precise ? 0 : (uint8_t)(asked - attr->precise_ip);
    if (spec->lost_kernel || spec->lost_precise || (asked && spec->wants_most_precise))
        rename_as_settled(spec, attr->precise_ip);
    return NULL;
}

struct error *event_spec_settle(struct event_spec *spec, struct perf_event_attr *attr, int pid,
                                int cpu, int *failure)
{
    return event_spec_settle_beside(spec, attr, NULL, pid, cpu, failure);
}
