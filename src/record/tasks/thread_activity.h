/* Follows whether a thread runs or sleeps, by looking in /proc, which does not wake it. */
#pragma once

#include "record/tasks/thread_probe.h"

/* Zero-initialised, with its probe opened. */
struct thread_activity {
    struct thread_probe probe;
    struct thread_usage seen;
    uint64_t asleep_since; /* 0 unless it was asleep when last seen */
    uint64_t next_look;
};

/* True if it has run since the last look, and still runs. A sleeper is looked at less and less
 * often, down to once in `max_rest`. */
bool thread_activity_look(struct thread_activity *activity, uint64_t now, uint64_t max_rest);
/* For a thread that a signal has just woken, and that has had `turns` on a CPU for that: since when
 * it had slept, or 0 if that is not known. */
uint64_t thread_activity_asleep_since(const struct thread_activity *activity, uint64_t turns);
