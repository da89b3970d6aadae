/*
 * Gathers all that says what to measure, as marks: the program's prctl calls and named regions,
 * calls of one function, the control channel, and delays. For one run of one program.
 */
#pragma once

#include "record/settings/region_plan.h"
#include "record/tracer/tracer.h"

struct regions;

/* Call between workload_prepare and workload_start, before starting threads. */
struct error *regions_open(const struct region_plan *plan, struct regions **result);
/* Call it after workload_wait if possible, so that nothing of ours is left to linger. */
void regions_free(struct regions *regions);
DEFINE_CLEANUP(struct regions, regions_free)

/*
 * Call just before workload_start. If the run begins unmeasured, MARK_ALL_OFF is handled before
 * this returns. Later marks come on other threads, one at a time. MARK_ALL_ON and MARK_ALL_OFF have
 * a pid and tid of -1.
 */
struct error *regions_start(struct regions *regions, mark_handler *handler, void *context);
/* Handles the marks that are on their way. */
void regions_catch_up(struct regions *regions);
/* For a process that has executed a setuid program, and is being measured again. */
void regions_note_setuid(struct regions *regions, int pid);
/* No mark is handled after this. It may be called twice. Returns how many of the program's calls
 * were lost or seen late. */
uint64_t regions_stop(struct regions *regions);

/* All zero without --region-function. */
struct trace_observer regions_observer(const struct regions *regions);
