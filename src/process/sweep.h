/* Keeps a live machine small, by forgetting the threads and processes that have ended. */
#pragma once

#include "process/machine.h"

/* Zero-initialised is ready. */
struct sweep {
    struct map ended; /* tids that were gone at the last look */
    uint64_t looked_at;
};

/*
 * Call often, when all records before `time`, on CLOCK_MONOTONIC, have been applied and nobody
 * holds a pointer to a thread.
 */
void sweep_machine(struct sweep *sweep, struct machine *machine, uint64_t time);
void sweep_cleanup(struct sweep *sweep);
