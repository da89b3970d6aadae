/* What counting found. */
#pragma once

#include "stat/counters.h"

#include <math.h>

/* Of a series of values. Zero-initialised is empty. */
struct spread {
    uint64_t count;
    double sum, squares; /* the second is of the differences from the mean */
    double least, most;
};

static inline double spread_mean(const struct spread *spread)
{
    return spread->count ? spread->sum / (double)spread->count : 0;
}

static inline double spread_deviation(const struct spread *spread)
{
    return spread->count > 1 ? sqrt(spread->squares / (double)(spread->count - 1)) : 0;
}

/* The standard error of the mean, in percent of it: what perf prints after "+-". */
static inline double spread_error_percent(const struct spread *spread)
{
    return spread->sum > 0
               ? 100 * spread_deviation(spread) * sqrt((double)spread->count) / spread->sum
               : 0;
}

void spread_add(struct spread *spread, double value);

/* One event in one row, over runs or, for a region, over calls. */
struct count {
    struct spread values;
    uint64_t enabled, running, possible; /* summed: see struct estimate */
    const char *problem; /* why there are no values, if the event itself has no problem */
    bool is_elsewhere;   /* the event does not exist on this row's CPU */
};

void count_add(struct count *count, struct estimate estimate);

/* The whole target, a thread, a CPU or a region. */
struct count_row {
    char *name;   /* a thread's name or a region's path */
    int tid, cpu; /* -1 unless the row is for one */
    uint64_t calls, unfinished_calls;
    VECTOR(struct count) counts; /* by event */
};

typedef VECTOR(struct count_row) count_rows;

/* Takes the name, which may be NULL. */
struct count_row *count_rows_add(count_rows *rows, char *name, size_t event_count);

/* In place of an exit status: the user stopped the run. */
enum { RUN_INTERRUPTED = -1 };

struct ended_runs {
    int status;
    uint64_t count;
};

/* Zero-initialised is empty. */
struct counts {
    const counted_events *events;
    count_rows total; /* one row */
    count_rows parts; /* by thread or CPU, if that was asked for */
    count_rows regions;
    /* In nanoseconds, one value for each run. The last two are only for a program that was run. */
    struct spread elapsed, user, system;
    struct spread measured;        /* wall time with events on; empty if tasks switched their own */
    uint64_t inexact_region_calls; /* that were lost or seen late */
    uint64_t end;                  /* of an interval, since the start; 0 for whole runs */
    struct spread followed; /* the part of `user` and `system` in which tasks had the events */
    struct spread attached; /* in place of `user` and `system`, the CPU time of -p */
    struct spread switches, faults; /* beside it, to tell where the rest went */
    int status;                     /* with which all of these runs ended, as a shell gives it */
    VECTOR(struct ended_runs) left_out; /* runs that ended otherwise */
};

/* NULL if the count has a value. */
const char *count_problem(const struct counts *counts, const struct count_row *row, size_t index);
/* A run's CPU time that the counters missed, in nanoseconds, if that is clearly some; or 0. */
double counts_missed_time(const struct counts *counts);
/* Whether that time lies around context switches, and not in exits or setuid programs. */
bool counts_miss_switches(const struct counts *counts);
/* By path, so that a region is followed by those inside it, whichever thread came first. */
void counts_sort_regions(struct counts *counts);
void counts_cleanup(struct counts *counts);
