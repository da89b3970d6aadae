/* A timer that interrupts one thread's waiting at irregular times. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <time.h>

/* It signals the calling thread. End it with timer_delete. */
struct error *tick_timer_make(int signal, timer_t *timer);
/* Returns when the next tick is due. `mean` is in nanoseconds. */
uint64_t tick_timer_set(timer_t timer, uint64_t mean);
