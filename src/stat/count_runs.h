/* Puts the counts of repeated runs together. Only runs that ended alike have a mean. */
#pragma once

#include "stat/counts.h"

/* Zero-initialised is empty. */
typedef VECTOR(struct counts) count_runs;

/* Adds the counts of one run to those of the runs that ended as it did. */
void count_runs_add(count_runs *runs, const struct counts *run);
/* Moves out the runs that succeeded, or if none did, those with the commonest end. */
void count_runs_choose(count_runs *runs, struct counts *chosen);
void count_runs_cleanup(count_runs *runs);
