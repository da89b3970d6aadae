/*
 * Finds the processes that cannot run under ptrace as they do alone: those that are about to be
 * traced by another, and those that should gain privileges from an exec.
 *
 * Stopping at every system call would cost too much. So Sonde looks at a few after each fork, and
 * at many if the program is one that is known to trace.
 */
#pragma once

#include "base/map.h"
#include "record/tracer/tracee.h"

struct conflict {
    const char *reason; /* for the user; NULL if there is no conflict */
    int32_t pid;   /* of the thread to be traced, in the caller's namespace; 0 for the caller */
    char *program; /* the name of the one that it is about to execute, to be freed; or NULL */
};

/* Zero-initialised is ready. It examines each program once. */
struct conflict_finder {
    struct map signs;    /* by file: the sign + 1 */
    uint64_t slow_calls; /* that were looked at for fear of LeakSanitizer */
};

/* For a thread that is about to exec, or is already running its program. */
void conflicts_watch_seized(struct conflict_finder *finder, struct tracee *tracee, bool is_running);
void conflicts_watch_child(struct tracee *creator, struct tracee *child);
/* After an exec. It sets `first_sp` if being traced has cost the program privileges, or may have.
 */
void conflicts_watch_exec(struct conflict_finder *finder, struct tracee *tracee);
/* At the start of a system call, while `calls_left` is not 0. */
struct conflict conflict_of_call(struct conflict_finder *finder, struct tracee *tracee,
                                 const struct thread_registers *call);
/* At each system call stop while `first_sp` is set. It turns the program's first call into the exec
 * that started it, and then returns the reason to let it go. */
const char *conflict_step_to_exec(struct tracee *tracee, struct thread_registers *call);
void conflict_finder_cleanup(struct conflict_finder *finder);
