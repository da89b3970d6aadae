/*
 * Runs a tracer in a process of its own. If Sonde is killed, that still takes its breakpoints out
 * of the program and puts its system calls right.
 */
#pragma once

#include "os/helper_process.h"
#include "record/tracer/tracer.h"

/* Starts as TRACER_PROCESS_INIT. */
struct tracer_process {
    struct helper_process helper;
    bool has_let_go; /* of a process, before the end; known after tracer_process_finish */
};

#define TRACER_PROCESS_INIT           \
    {                                 \
        .helper = HELPER_PROCESS_INIT \
    }

/* Call on the main thread. The observers go on in that process, on copies of their state. */
struct error *tracer_process_start(struct tracer_process *process, const struct trace_plan *plan);
void tracer_process_ask_to_leave(const struct tracer_process *process);
/* Waits until it has finished, and passes on the tracer's notes. It may be called twice. */
void tracer_process_finish(struct tracer_process *process, void (*notify)(const char *message));
void tracer_process_cleanup(struct tracer_process *process);
