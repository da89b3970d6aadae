/*
 * Reads the stack of a blocked thread through /proc, without waking it. It is for threads that were
 * asleep before recording began, and for users who may not sample context switches.
 */
#pragma once

#include "perfdata/records/sample.h"

/* The layout of the samples that peeks make. */
struct perf_event_attr peek_attr(uint32_t stack_dump_size);
/* Appends a sample of `event`, unless the thread runs or may not be looked at. */
void peek_thread(const struct event *event, int32_t pid, int32_t tid, byte_vector *out);
/*
 * The same for a thread whose last switch took it off the CPU. If it is ready to run, its
 * registers are hidden: the sample then has an address of 0, and the stack from a little below
 * `*lowest`. That is the lowest stack pointer of its earlier waits, or 0, and is kept up to date.
 */
void peek_at_wait(const struct event *event, int32_t pid, int32_t tid, uint64_t *lowest,
                  byte_vector *out);

/* The sample's own time is when the peek ended. */
struct peek_times {
    uint64_t began, copy_began; /* the second is when the copy of the stack did */
};

struct peek_times peek_times_of(const struct sample_record *peek);

static inline bool peek_has_registers(const struct sample_record *peek)
{
    return peek->ip != 0;
}
