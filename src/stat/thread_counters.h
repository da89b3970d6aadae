/* Counters for single threads: those that name regions, or switch only themselves. */
#pragma once

#include "base/intern.h"
#include "perfdata/records/record.h"
#include "stat/counts.h"
#include "stat/process_counters.h"

/* Starts with the first two set, and the rest zero. */
struct thread_counters {
    struct process_counters *processes;
    count_rows *regions;
    VECTOR(struct marking_thread) threads;
    struct map thread_numbers; /* by tid */
    size_t sweep_at;
    VECTOR(struct paused_region) paused; /* calls on fibers that do not run now */
    struct intern_table region_paths;    /* in the order of the rows */
};

/* A region's or a thread's mark. The thread must be waiting for it to be handled. */
struct error *thread_counters_mark(struct thread_counters *counters,
                                   const struct mark_record *mark);
/* Before a switch of their process, or of everybody for -1: its threads stop differing. */
void thread_counters_overrule(struct thread_counters *counters, int pid);
/* Brings the corrections up to date. */
void thread_counters_settle(struct thread_counters *counters);
/* Settles, and ends the regions that are still open. */
void thread_counters_cleanup(struct thread_counters *counters);
