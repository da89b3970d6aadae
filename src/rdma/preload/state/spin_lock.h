/* A lock for the data path: one atomic instruction, where a mutex takes two. */
#pragma once

#include "base/cleanup.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>

typedef _Atomic bool spin_lock;

/* Sleeps, since yielding would not help a thread of lower priority. No cancellation point. */
static inline void give_way(void)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000}, NULL);
    errno = saved_errno;
}

static inline spin_lock *spin_take(spin_lock *lock)
{
    enum { SPINS = 4096 };
    while (__builtin_expect(atomic_exchange_explicit(lock, true, memory_order_acquire), 0))
        for (unsigned spins = 0; *lock; spins++)
            if (spins > SPINS)
                give_way();
    return lock;
}

static inline void spin_release(spin_lock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
DEFINE_CLEANUP(spin_lock, spin_release)

#define SPIN_SCOPE(lock) \
    __attribute__((unused)) OWNED(spin_release) spin_lock *spun_ = spin_take(lock)
