/* The counters of one run, and the marks that switch them. Thread-safe. */
#pragma once

#include "perfdata/records/record.h"
#include "stat/counts.h"

enum count_split { SPLIT_NONE, SPLIT_BY_THREAD, SPLIT_BY_CPU };

struct stat_run;

/* Counts for regions go straight to `regions`. All is borrowed. */
struct stat_run *stat_run_new(counted_events *events, enum count_split split, count_rows *regions);
/* Counts the regions that are still open as unfinished. No mark may follow. */
void stat_run_end_regions(struct stat_run *stat);
void stat_run_free(struct stat_run *stat);
DEFINE_CLEANUP(struct stat_run, stat_run_free)

/* A mark_handler for a stat run. Call it before stat_run_open for a run that begins switched off.
 */
void stat_run_mark(void *context, const struct mark_record *mark, uint64_t time);
/* Counting begins now for given targets, and else at the program's exec. MARK_ALL_ON may come
 * only with `may_switch_all`. */
struct error *stat_run_open(struct stat_run *stat, const struct targets *targets, int program,
                            bool may_switch_all, string_vector *notes);
/* Fills the empty counts with what was counted since the last call. */
void stat_run_take_interval(struct stat_run *stat, struct counts *counts);
/* Stops counting. Fails if a mark could not be followed. */
struct error *stat_run_stop(struct stat_run *stat);
/* Likewise for the whole run. */
void stat_run_take_total(struct stat_run *stat, struct counts *counts);
/* The CPU time that the counters have followed, switched on or not; 0 if none ran. */
uint64_t stat_run_task_time(struct stat_run *stat);
