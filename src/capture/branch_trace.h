/*
 * Follows a thread's next taken branches in software. It decodes ahead, and stops the thread with
 * a hardware breakpoint only at branches that depend on data.
 */
#pragma once

#include "base/map.h"
#include "capture/code_flow.h"
#include "capture/task_files.h"
#include "perfdata/branch.h"

/* Zero-initialised, then opened. */
struct branch_follower {
    struct decoder *decoder;
    uint64_t filter; /* as attr.branch_sample_type */
    int refusal;     /* errno, once the kernel has refused a breakpoint */
};

/* A process's decoded code. Zero-initialised is empty. Clean it up when its mappings change. */
struct code_cache {
    struct map numbers; /* by the start of a run */
    VECTOR(struct run_end) ends;
};

/* Zero-initialised is idle. */
struct branch_trace {
    VECTOR(struct branch) branches; /* oldest first */
    bool is_active;
    struct run_end awaited;
    unsigned stops;
    uint64_t rseq_area, own_signal_mask;
};

/* What a trace works with, at a stop of its thread. */
struct trace_stop {
    struct branch_follower *follower;
    struct tracee *tracee;
    const struct thread_registers *registers;
    const struct code_mappings *mappings;
    struct code_cache *cache;
};

/* Fails for a filter that only hardware can serve. */
struct error *branch_follower_open(struct branch_follower *follower, uint64_t filter);
void branch_follower_cleanup(struct branch_follower *follower);
void code_cache_cleanup(struct code_cache *cache);

/* After these two, a trace that is not active has the branches that led to this stop. */
void branch_trace_begin(struct branch_trace *trace, const struct trace_stop *stop);
void branch_trace_continue(struct branch_trace *trace, const struct trace_stop *stop);
/* Ends an active trace, without branches. */
void branch_trace_cancel(struct branch_trace *trace, struct tracee *tracee);
