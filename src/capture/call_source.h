/* Chooses how a program's region calls are seen: by the tracepoint, by a filter, or not at all. */
#pragma once

#include "capture/prctl_watch.h"
#include "capture/region_filter.h"
#include "capture/region_plan.h"

/* Starts as CALL_SOURCE_INIT. At most one is open. */
struct call_source {
    struct prctl_watch watch;
    struct region_listener listener;
};

#define CALL_SOURCE_INIT                       \
    {                                          \
        PRCTL_WATCH_INIT, REGION_LISTENER_INIT \
    }

/* Appends the tracepoint's links. Says so if calls that are wanted cannot be seen. */
struct error *call_source_open(struct call_source *source, const struct region_plan *plan,
                               u32_vector *links);
/* Call after shutting the links. Says what was not followed exactly, and returns how many calls. */
uint64_t call_source_stop(struct call_source *source, const struct region_plan *plan);
void call_source_cleanup(struct call_source *source);
