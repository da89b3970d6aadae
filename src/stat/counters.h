/* Events that count instead of sampling: which can be had, and opening and reading them. */
#pragma once

#include "record/events/event_spec.h"
#include "record/tasks/targets.h"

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

/* The times are nanoseconds: `running` is the part of `enabled` in which it had a counter. */
struct reading {
    uint64_t value, enabled, running;
};

/* Readings, one for each event. */
typedef VECTOR(struct reading) readings;

enum counter_start {
    START_NOW,
    START_AT_EXEC,
    START_WHEN_SWITCHED,
    START_NEVER, /* it only finds out which events can be opened */
};

struct counter {
    int fd; /* -1 if this event is not counted here */
    bool is_leader;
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
    VECTOR(struct counter) counters; /* empty if the task had gone */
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

/* Makes it `count` readings of zero. */
void readings_reset(readings *list, size_t count);
/* sums += later - earlier */
void readings_add_change(readings *sums, const readings *earlier, const readings *later);

struct estimate {
    double value;              /* in the event's unit, as if it had had a counter all the time */
    uint64_t enabled, running; /* no value is known if only the second is 0 */
};

struct estimate readings_estimate(const counted_events *events, const readings *list, size_t index,
                                  bool are_of_tasks);
