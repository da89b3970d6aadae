/*
 * Estimates how long emulated instructions take on a real core: one that starts several in a cycle,
 * waits for their inputs, guesses branches and has a cache.
 */
#pragma once

#include "record/samplers/softbranch/emulator.h"

enum { PACE_GUESSES = 1 << 13, PACE_PAGES = 512, PACE_STORES = 256 };

/* Times are in issue slots. */
struct pace_times {
    uint32_t issued, finished;
    uint32_t registers[64], stores[PACE_STORES]; /* when each value is ready */
};

struct pace_guess {
    uint8_t way;        /* whether it is taken, or a hash of its target */
    uint8_t confidence; /* 0 if it was never seen */
};

/* Zero-initialised. What it learns of branches and pages carries over to later traces. */
struct pace {
    struct pace_times times;
    uint64_t history;
    struct pace_guess guesses[PACE_GUESSES];
    uint64_t cached_pages[PACE_PAGES];
};

void pace_restart(struct pace *pace);
/* Returns the cycles since the restart. */
uint32_t pace_add(struct pace *pace, const struct emulated_step *step);
