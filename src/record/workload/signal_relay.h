/* Passes the signals that Sonde gets on to its program, unless the program has got them too. */
#pragma once

#include "record/workload/witness.h"

#include <signal.h>

/* Starts as SIGNAL_RELAY_INIT. */
struct signal_relay {
    pid_t program;
    const char *name;
    void (*notify)(const char *message);
    struct helper_process witness;
    int signals, stop_request;
    int terminal; /* -1 unless the program may have it */
    pthread_t thread;
    bool is_running;
    pthread_mutex_t mutex;             /* held while a signal is judged */
    _Atomic uint64_t received;         /* those that were meant for the program, by signal_bit */
    _Atomic uint64_t suspend_asked_at; /* the latest SIGTSTP; a SIGCHLD follows each change */
};

#define SIGNAL_RELAY_INIT                                                                  \
    {                                                                                      \
        .witness = HELPER_PROCESS_INIT, .signals = -1, .stop_request = -1, .terminal = -1, \
        .mutex = PTHREAD_MUTEX_INITIALIZER                                                 \
    }

/* As in the masks of /proc/PID/status. */
static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* Adds the signals that a relay can pass on. */
void signal_relay_add_signals(sigset_t *set);

/* Call after forking the program, with `signals` blocked. `notify` is called on another thread. */
struct error *signal_relay_open(struct signal_relay *relay, pid_t program, char **command,
                                const sigset_t *signals, void (*notify)(const char *message));
void signal_relay_start(struct signal_relay *relay);
/* Call before reaping the program. Signals that are still pending are only noted. */
void signal_relay_stop(struct signal_relay *relay);
void signal_relay_cleanup(struct signal_relay *relay);
