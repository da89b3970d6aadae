/*
 * Counters for the processes that switch themselves on or off.
 *
 * The run's main counters are inherited, so they can only be switched for everybody. A process
 * that differs from everybody gets counters of its own, and what they count while it differs is
 * added to the main count or taken from it. If it switches again after starting children, they stay
 * in that layer of counters and it gets another, so that a running task never changes counters.
 */
#pragma once

#include "stat/counters.h"

struct corrections {
    readings added, removed;
};

/* Starts with `events` and `corrections` set, and the rest zero. */
struct process_counters {
    counted_events *events;
    struct corrections *corrections;
    bool all_are_off;
    VECTOR(struct switched_process) processes;
    VECTOR(struct layer *) layers;
    long newest_pid; /* when children were last looked for */
};

/* Books the change since `last` for a task that differs from its surroundings, and moves `last`. */
void corrections_book(struct corrections *corrections, readings *last, readings *now, bool is_on,
                      bool surroundings_are_on);

/* Call before the next two. A child stays as its parent was at the fork. */
void process_counters_find_children(struct process_counters *counters);
bool process_counters_is_on(const struct process_counters *counters, int pid);
struct error *process_counters_switch(struct process_counters *counters, int pid, bool is_on);
/* Brings the corrections up to date. */
void process_counters_settle(struct process_counters *counters);
/* Settles, and from here on no process differs. */
void process_counters_cleanup(struct process_counters *counters);
