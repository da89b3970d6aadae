/* The seccomp filter that reports a program's prctl calls about measuring, and nothing else. */
#pragma once

#include "os/helper_process.h"

#include <linux/seccomp.h>

/* Whether the kernel can let a reported call go on, and tells when a filter has lost its users.
 * If not, errno says why. */
bool region_filter_is_possible(void);
/*
 * Filters the calling process. The listener, or -1 with errno set: EACCES if that takes
 * no_new_privs and it may not drop privileges, EBUSY under another listener.
 */
int region_filter_install(bool may_drop_privileges);

/* Starts as REGION_LISTENER_INIT. */
struct region_listener {
    int fd;
    /* It answers once its socket closes, for as long as the filter has users. */
    struct helper_process supervisor;
    struct seccomp_notif *call; /* shared with the supervisor, in case we die before answering it */
};

#define REGION_LISTENER_INIT                        \
    {                                               \
        .fd = -1, .supervisor = HELPER_PROCESS_INIT \
    }

/* Takes `fd`, and forks the supervisor. */
struct error *region_listener_open(struct region_listener *listener, int fd);
/* Fills `call`. False if the caller has gone, or a signal has interrupted it. */
bool region_listener_receive(struct region_listener *listener);
/* A heard request of <sonde/region.h> succeeds. All else goes on to the kernel. */
void region_listener_answer(struct region_listener *listener, bool was_heard);
/* From now on, the supervisor answers. */
void region_listener_hand_over(struct region_listener *listener);
void region_listener_cleanup(struct region_listener *listener);
