/* Clocks by which a program measures its own waits. */
#pragma once

#include "spin.h"

static double wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/*
 * Advances only while the thread is off the CPU. Reading the thread's clock lets the scheduler
 * preempt it, so the wall clock is read on the side that keeps that inside the interval.
 */
static inline __attribute__((always_inline)) double off_cpu_ms_at_start(void)
{
    double wall = wall_ms();
    return wall - thread_ms();
}

static inline __attribute__((always_inline)) double off_cpu_ms_at_end(void)
{
    double cpu = thread_ms();
    return wall_ms() - cpu;
}
