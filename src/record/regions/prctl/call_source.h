/* Chooses how a program's region calls are seen: by the tracepoint, by a filter, or not at all. */
#pragma once

#include "record/regions/prctl/watch.h"
#include "record/settings/region_plan.h"
#include "record/workload/seccomp_filter.h"

/* Starts as CALL_SOURCE_INIT. At most one is open. */
struct call_source {
    struct prctl_watch watch;
    struct region_listener listener;
    string_vector unseen_files; /* whose calls the tracepoint could not see */
};

#define CALL_SOURCE_INIT                                            \
    {                                                               \
        .watch = PRCTL_WATCH_INIT, .listener = REGION_LISTENER_INIT \
    }

/* Appends the tracepoint's links. Says so if calls that are wanted cannot be seen. */
struct error *call_source_open(struct call_source *source, const struct region_plan *plan,
                               u32_vector *links);
/* The kernel has closed our events in this process, which has executed a setuid program. */
void call_source_note_setuid(struct call_source *source, int pid);
/* Call after shutting the links. Says what was not followed exactly, and returns how many calls. */
uint64_t call_source_stop(struct call_source *source, const struct region_plan *plan);
void call_source_cleanup(struct call_source *source);
