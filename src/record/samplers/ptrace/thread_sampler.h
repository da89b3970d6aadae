/* In the tracer's process: samples stopped threads, and makes the records that the kernel would. */
#pragma once

#include "record/samplers/ptrace/record_pipe.h"
#include "record/samplers/softbranch/branch_trace.h"
#include "record/settings/settings.h"
#include "record/tracer/tracer.h"

enum { PTRACE_EVENT_ID = 1 };
/* Of a sample whose time went to one of Sonde's breakpoints, and not to the program. */
enum { MODE_OF_TRAP = PERF_RECORD_MISC_KERNEL };

/* The first five are set by its owner, and the rest zero. */
struct thread_sampler {
    const struct record_settings *settings;
    struct perf_event_attr attr;
    uint64_t period;
    struct record_pipe pipe;
    struct branch_follower *follower; /* NULL unless branches are wanted */

    uint64_t dropped_samples;
};

struct trace_observer thread_sampler_observer(struct thread_sampler *sampler);
