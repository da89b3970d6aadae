/* Burns CPU time where it is used, so that a test knows where the samples belong. */
#pragma once

#include <time.h>

/* Keeps a function whole, under its own name. */
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

/* After a call, keeps the compiler from turning it into a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double thread_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* CPU time, not wall time: the split stays true on a busy machine. */
#define SPIN_MS(ms)                                                 \
    for (double until_ = thread_ms() + (ms); thread_ms() < until_;) \
        for (int turn_ = 0; turn_ < 300000; turn_++)                \
    STAY()
