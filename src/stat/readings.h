/* What counters read, and the estimates that follow from it. */
#pragma once

#include "stat/counted_events.h"

/* The times are nanoseconds: `running` is the part of `enabled` in which it had a counter. */
struct reading {
    uint64_t value, enabled, running;
    /* For a task on a hybrid CPU: of a time that was `watched`, the part on the event's cores. */
    uint64_t watched, on_its_cores;
};

/* Readings, one for each event. */
typedef VECTOR(struct reading) readings;

/* Makes it `count` readings of zero. */
void readings_reset(readings *list, size_t count);
/* sums += later - earlier */
void readings_add_change(readings *sums, const readings *earlier, const readings *later);

/* No value is known if `running` is 0 and `possible` is not. */
struct estimate {
    double value; /* in the event's unit, as if it had had a counter all the time */
    uint64_t enabled, running;
    uint64_t possible; /* the part of `enabled` on the event's kind of core */
};

struct estimate readings_estimate(const counted_events *events, const readings *list, size_t index,
                                  bool are_of_tasks);
