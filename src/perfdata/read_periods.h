/* Turns the running totals in samples with PERF_SAMPLE_READ into the period of each counter. */
#pragma once

#include "perfdata/header.h"
#include "perfdata/records/sample.h"

/* Zero-initialised is the start of a recording. */
struct read_periods {
    struct map id_numbers, thread_numbers;
    uint32_t threads;         /* that have had a number */
    struct map total_numbers; /* by the numbers of an id and a thread */
    u64_vector totals;
};

/* Appends one period for each of the sample's values. Give it every sample, in order. */
void read_periods_take(struct read_periods *state, const struct header *header,
                       const struct sample_record *sample, u64_vector *periods);
/* Takes in any record but a sample. */
void read_periods_apply(struct read_periods *state, const struct record *record);
void read_periods_cleanup(struct read_periods *state);
