/* One sample, as every sink gets it, from a sampler or from a file. */
#pragma once

#include "sample/branch.h"
#include "sample/event.h"

enum { CPU_UNKNOWN = -1 };

/* What it points to is valid only during the call that hands it over. Its modules last longer. */
struct sample {
    const struct event *event;
    uint64_t time;
    uint64_t period; /* in the event's unit. A wait began so long before `time` */

    int32_t pid, tid, cpu;
    const struct thread *thread;
    const char *comm;
    uint32_t region; /* an id in the marks of its recording; 0 outside all */

    struct frame own; /* where it was taken */
    /* Empty if there is none, or the sink wants none. It may start a little after `own`. */
    const struct stack *stack;
    bool was_unwound;                 /* just now, from a stack dump or from branches */
    const located_branches *branches; /* newest first; empty unless the sink wants them */

    /* For sinks that write or print perf's own fields. NULL for a wait that the recorder made. */
    const struct record *record;
    const struct sample_record *fields;
};

/* The index in the stack of the frame that called `own`. */
static inline size_t sample_first_caller(const struct sample *sample)
{
    const frame_vector *frames = &sample->stack->frames;
    bool in_kernel = frame_in_kernel(&sample->own);
    size_t first = frames->count && frame_in_kernel(frames->items) == in_kernel;
    /* The chain of a precise event in user code may start in the kernel's handler. */
    while (!in_kernel && first < frames->count && frame_in_kernel(&frames->items[first]))
        first++;
    return first;
}

/* When the time that a sample stands for began. Only a wait reaches back. */
static inline uint64_t interval_start(const struct event *event, uint64_t time, uint64_t period)
{
    return event_is_wait(event) ? time - MIN(period, time) : time;
}
