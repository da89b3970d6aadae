/* Finds the form of an event that this kernel and its PMU accept. */
#pragma once

#include "record/events/event_spec.h"

struct event_trial {
    const struct event_spec *spec;
    struct perf_event_attr attr; /* becomes the form that was accepted */
    int pid, cpu;
    const struct perf_event_attr *leader; /* of its group; may be NULL */
    bool lost_kernel, lost_extended_type;
};

/* Lays the spec over `attr`, which holds the caller's sampling or counting fields. */
struct event_trial event_trial_of(const struct event_spec *spec, struct perf_event_attr attr,
                                  int pid, int cpu);
/* Returns 0 or errno, and leaves nothing open. */
int event_trial_run(struct event_trial *trial);
/* Whether errno says that the kernel or the PMU has no such event, or none in this form. */
bool event_is_refused(int failure);
