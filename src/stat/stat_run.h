/* The counters of one run, and the marks that switch them. Thread-safe. */
#pragma once

#include "perfdata/records/record.h"
#include "stat/counts.h"

enum count_split { SPLIT_NONE, SPLIT_BY_THREAD, SPLIT_BY_CPU };

struct tally;

/* Counts for regions go straight to `regions`. All is borrowed. */
struct tally *tally_new(counted_events *events, enum count_split split, count_rows *regions);
/* Counts the regions that are still open as unfinished. No mark may follow. */
void tally_end_regions(struct tally *tally);
void tally_free(struct tally *tally);
DEFINE_CLEANUP(struct tally, tally_free)

/* A mark_handler for a tally. Call it before tally_open for a run that begins switched off. */
void tally_mark(void *context, const struct mark_record *mark, uint64_t time);
/* Counting begins now for given targets, and else at the program's exec. MARK_ALL_ON may come
 * only with `may_switch_all`. */
struct error *tally_open(struct tally *tally, const struct targets *targets, int program,
                         bool may_switch_all, string_vector *notes);
/* Fills the empty counts with what was counted since the last call. */
void tally_take_interval(struct tally *tally, struct counts *counts);
/* Stops counting. Fails if a mark could not be followed. */
struct error *tally_stop(struct tally *tally);
/* Likewise for the whole run. */
void tally_take_total(struct tally *tally, struct counts *counts);
/* The CPU time that the counters have followed, switched on or not; 0 if none ran. */
uint64_t tally_task_time(struct tally *tally);
