/* A copy of this process with one small job, which goes on if this one is stopped or killed. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <sys/types.h>

/* Starts as HELPER_PROCESS_INIT. */
struct helper_process {
    pid_t pid;
    int socket; /* of packets, to the helper. Either side reads its end when the other has gone. */
};

#define HELPER_PROCESS_INIT \
    {                       \
        .socket = -1        \
    }

struct helper_job {
    const char *name; /* for ps. It is not ours, so that `pkill sonde` passes the helper by. */
    void (*run)(void *context, int socket);
    void *context;
    const char *kept_words; /* our arguments are wiped up to this one; all of them if it is NULL */
    u32_vector kept_fds;    /* all others are closed, since someone may wait for a pipe to close */
    bool stays_in_group;    /* otherwise it has a session of its own */
};

/* The job runs with all signals blocked, and must use no text of our command line. */
struct error *helper_process_start(struct helper_process *helper, const struct helper_job *job);
bool is_helper_process(pid_t pid);
/*
 * Closes the socket and waits for the helper. That adds its CPU time to
 * RUSAGE_CHILDREN, so read the program's figures first.
 */
void helper_process_finish(struct helper_process *helper);
