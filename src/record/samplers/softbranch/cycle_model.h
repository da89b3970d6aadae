/*
 * Estimates how long emulated instructions take on a real core: one that starts several in a cycle,
 * waits for their inputs, guesses branches and has a cache.
 */
#pragma once

#include "record/samplers/softbranch/emulator.h"

enum { MODEL_GUESSES = 1 << 13, MODEL_PAGES = 512, MODEL_STORES = 256 };

/* Times are in issue slots. */
struct cycle_model_times {
    uint32_t issued, finished;
    uint32_t registers[64], stores[MODEL_STORES]; /* when each value is ready */
};

struct cycle_model_guess {
    uint8_t way;        /* whether it is taken, or a hash of its target */
    uint8_t confidence; /* 0 if it was never seen */
};

/* Zero-initialised. What it learns of branches and pages carries over to later traces. */
struct cycle_model {
    struct cycle_model_times times;
    uint64_t history;
    struct cycle_model_guess guesses[MODEL_GUESSES];
    uint64_t cached_pages[MODEL_PAGES];
};

void cycle_model_restart(struct cycle_model *model);
/* Returns the cycles since the restart. */
uint32_t cycle_model_add(struct cycle_model *model, const struct emulated_step *step);
