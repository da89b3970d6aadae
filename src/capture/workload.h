/* The program being measured. It waits before exec until its events are open. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* Starts as WORKLOAD_INIT. */
struct workload {
    pid_t pid;
    const char *name;
    int gate;    /* a byte lets it go; then it sends errno if exec fails */
    int signals; /* readable when a signal wants workload_check */
    bool has_started, has_ended, ignores_interrupts;
    bool was_interrupted; /* the user asked Sonde to stop */
    int status;           /* as a shell gives it */
    int fatal_signal;     /* 0 unless one killed it */
    /* While a tracer thread does the waiting, it leaves the program's wait status here. */
    _Atomic bool is_traced, has_traced_status;
    int traced_status;
};

#define WORKLOAD_INIT             \
    {                             \
        .gate = -1, .signals = -1 \
    }

/* Call before starting threads. From here on, signals to this process come through `signals`.
 * Each program gets the signal settings and file limit that this process had at the first call.
 * With a NULL command there is no program, and only the user ends the wait. */
struct error *workload_prepare(struct workload *workload, char **command);
/* Has the waiting program install the region filter. The listener, or -1 with errno set. */
int workload_install_filter(struct workload *workload, bool may_drop_privileges);
/* Fails, with the shell's status of 126 or 127, if the program cannot be run. */
struct error *workload_start(struct workload *workload);
/* Whether measuring should stop: the program has ended, or the user asked, which it is told too. */
bool workload_check(struct workload *workload);
/* Waits until workload_check is true, for at most `limit_ns` unless that is 0. */
bool workload_await(struct workload *workload, uint64_t limit_ns);
/* Returns the program's status. With `was_asked_to_end`, it gets a little time and then SIGTERM. */
int workload_wait(struct workload *workload, bool was_asked_to_end);
void workload_cleanup(struct workload *workload);
