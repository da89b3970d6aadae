#include "record/tracer/tick_timer.h"

#include "base/map.h"
#include "os/clock.h"

#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#define SLOW_TICK (50 * NS_PER_MS)

struct error *tick_timer_make(int signal, timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal};
    event._sigev_un._tid = gettid();
    return timer_create(CLOCK_MONOTONIC, &event, timer) ? error_errno("cannot make a timer") : NULL;
}

/* Regular ticks would fall into step with a program that works and sleeps in turns. */
uint64_t tick_timer_set(timer_t timer, uint64_t mean)
{
    mean = MIN(mean, SLOW_TICK);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t due = now + mean / 10 + hash_word(now) % (mean * 18 / 10);
    /* It repeats, in case its signal comes just before we begin to wait. */
    timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){timespec_of(mean), timespec_of(due)},
                  NULL);
    return due;
}
