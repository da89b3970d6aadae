/* Events that count instead of sampling, and which of them can be had. */
#pragma once

#include "record/events/event_spec.h"

struct counted_event {
    struct event_spec *spec;
    struct perf_event_attr attr;
    char *problem;     /* why it cannot be counted; NULL if it can */
    bool is_forbidden; /* the problem is one of permission */
};

typedef VECTOR(struct counted_event) counted_events;

/* Tries each event on a task, or on `cpu` if that is -1. The specs must outlive the result. */
void counted_events_choose(counted_events *events, event_specs *specs, int tid, int cpu);
void counted_events_cleanup(counted_events *events);
