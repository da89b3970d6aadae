/* Opening, switching and reading the counters of one task or CPU. */
#pragma once

#include "record/tasks/targets.h"
#include "stat/readings.h"

enum counter_start {
    START_NOW,
    START_AT_EXEC,
    START_WHEN_SWITCHED,
    START_NEVER, /* it only finds out which events can be opened */
};

struct counter {
    int fd;
    size_t event;     /* its index */
    uint32_t watches; /* if not 0, it has no event, and times a task on a CPU of this core PMU */
    bool is_leader;
    bool is_later_part;     /* of one that is opened for each CPU: all parts are enabled together */
    struct reading held;    /* what it reads as while its set is paused */
    struct reading skipped; /* counted during pauses */
};

/*
 * All events on one task or CPU.
 *
 * The kernel cannot switch inherited events safely: a thread that is being created meanwhile copies
 * the old state, and is passed by. So these run from the start, and a pause only leaves out what
 * they count during it.
 */
struct counter_set {
    int tid, cpu;
    bool is_inherited, is_paused;
    const counted_events *events; /* NULL if the task had gone */
    VECTOR(struct counter) counters;
};

typedef VECTOR(struct counter_set) counter_sets;

/* An event that the kernel refuses only now, such as one too many in a group, gets its problem. */
struct error *counter_set_open(struct counter_set *set, counted_events *events,
                               const struct target *target, int cpu, enum counter_start start);
void counter_set_switch(struct counter_set *set, bool is_on);
/* Adds the set's readings to `sums`. */
void counter_set_read(const struct counter_set *set, readings *sums);
/* The CPU time of the tasks that have had the set's events, in nanoseconds, pauses included. */
uint64_t counter_set_task_time(const struct counter_set *set);
void counter_set_cleanup(struct counter_set *set);
void counter_sets_cleanup(counter_sets *sets);
