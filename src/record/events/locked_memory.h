/*
 * The kernel charges perf's rings to the real user, and before Linux 5.11 BPF's maps and programs
 * too. It checks that sum against the limit of each process that asks for more, so what Sonde takes
 * can make the program's own requests fail. Root therefore takes it in the name of an unused user.
 */
#pragma once

#include "base/cleanup.h"

#include <sys/syscall.h>
#include <unistd.h>

/* For this thread only, which the C library's function is not. Returns the user to go back to. */
static inline uid_t charge_elsewhere(void)
{
    uid_t own = getuid();
    if (geteuid() == 0)
        syscall(SYS_setresuid, (uid_t)-2, -1, -1);
    return own;
}

static inline void charge_cleanup(const uid_t *own)
{
    if (getuid() != *own)
        syscall(SYS_setresuid, *own, -1, -1);
}

/* Lasts until the end of the block. */
#define CHARGE_LOCKED_MEMORY_ELSEWHERE() \
    __attribute__((unused)) OWNED(charge) uid_t own_user_ = charge_elsewhere()
