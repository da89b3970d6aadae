/* Counts events while a program runs, or on tasks or CPUs for a time. */
#pragma once

#include "record/settings/region_settings.h"
#include "stat/stat_run.h"

struct count_settings {
    event_specs events;
    struct targets targets;
    struct region_settings regions;
    char **command; /* may be NULL if targets are given */
    uint64_t runs;
    enum count_split split;
    uint64_t interval_ns, max_intervals; /* 0: none, and no limit */
    /* False if the counts could not be shown. That ends a count which has no command. */
    bool (*on_interval)(void *context, const struct counts *counts);
    void *context;
    void (*notify)(const char *message);
};

/* The counts point to `events`. `status` is that of the first run that failed, or 0, as
 * workload_wait gives it.
 * Free `last_run` after printing: the kernel takes tens of milliseconds to close each tracepoint.
 */
struct error *count_events(struct count_settings *settings, counted_events *events,
                           struct counts *counts, struct stat_run **last_run, int *status);
