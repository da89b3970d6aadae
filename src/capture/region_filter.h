/* The seccomp filter that reports a program's prctl calls about measuring, and nothing else. */
#pragma once

#include "base/error.h"

#include <linux/seccomp.h>
#include <sys/types.h>

/*
 * Filters the calling process. The listener, or -1 with errno set: EACCES if that takes
 * no_new_privs and it may not drop privileges, EBUSY under another listener.
 */
int region_filter_install(bool may_drop_privileges);

/* Starts as REGION_LISTENER_INIT. */
struct region_listener {
    int fd;
    /* A process that answers once `lifeline` closes, for as long as the filter has users. */
    pid_t keeper;
    int lifeline;
    struct seccomp_notif *call; /* shared with the keeper, in case we die before answering it */
};

#define REGION_LISTENER_INIT     \
    {                            \
        .fd = -1, .lifeline = -1 \
    }

/* Takes `fd`, and forks the keeper. */
struct error *region_listener_open(struct region_listener *listener, int fd);
/* Fills `call`. False if the caller has gone, or a signal has interrupted it. */
bool region_listener_receive(struct region_listener *listener);
/* A heard request of <sonde/region.h> succeeds. All else goes on to the kernel. */
void region_listener_answer(struct region_listener *listener, bool was_heard);
/* From now on, the keeper answers. */
void region_listener_hand_over(struct region_listener *listener);
void region_listener_cleanup(struct region_listener *listener);
