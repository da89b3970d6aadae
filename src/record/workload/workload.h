/* The program being measured. It waits before exec until its events are open. */
#pragma once

#include "record/workload/signal_relay.h"

/* Starts as WORKLOAD_INIT. */
struct workload {
    /* The caller may set these two. */
    void (*notify)(const char *message);
    uint64_t reserved_signals; /* those that it handles itself, by signal_bit */

    pid_t pid;
    char **command;
    const char *name;
    int gate;    /* a byte lets it go; then it sends errno if exec fails */
    int signals; /* readable when workload_check has news */
    struct signal_relay relay;
    bool has_started, has_ended, was_cut_short;
    bool must_stop;       /* the user has asked Sonde itself to stop measuring */
    bool was_interrupted; /* that, or the user has asked the program to end */
    int status;           /* as a shell gives it */
    int fatal_signal;     /* 0 unless one killed it */
};

#define WORKLOAD_INIT(notifier)                                                     \
    {                                                                               \
        .notify = (notifier), .gate = -1, .signals = -1, .relay = SIGNAL_RELAY_INIT \
    }

/*
 * Call before starting threads. From here on, signals to this process are the program's. Each
 * program gets the signal settings and file limit that this process had at the first call.
 * With a NULL command there is no program, and SIGINT and its like stop the measuring.
 */
struct error *workload_prepare(struct workload *workload, char **command);
/* Has the waiting program install the region filter. The listener, or -1 with errno set. */
int workload_install_filter(struct workload *workload, bool may_drop_privileges);
/* Fails, with the shell's status of 126 or 127, if the program cannot be run. */
struct error *workload_start(struct workload *workload);
/* Gives up what this process was started with, but for stderr, so that a pipe which the program
 * closes is closed. */
void workload_release_descriptors(const struct workload *workload);

/* Whether measuring should stop: the program has ended, or `must_stop` is set. */
bool workload_check(struct workload *workload);
/* Waits until workload_check is true, for at most `limit_ns` unless that is 0. */
bool workload_await(struct workload *workload, uint64_t limit_ns);
/* From any thread: sets `must_stop` in the next workload_check. */
void workload_ask_to_stop(void);
/* Whether the user has asked for an end since the last program ended. */
bool workload_interrupt_is_pending(void);

/*
 * These wait for the program however long it takes, and return the status that Sonde should end
 * with: an exit status, or minus the signal that it should die by.
 */
int workload_wait(struct workload *workload);
/* Sends one SIGTERM first. The status of a program that a limit ends says nothing, so it is 0. */
int workload_terminate(struct workload *workload);
void workload_cleanup(struct workload *workload);
