/* Counts as a table, as perf's separated columns, and as JSON. */
#pragma once

#include "base/format/json.h"
#include "stat/counts.h"

#include <stdio.h>

/* The heading, rows, regions and times. */
void counts_print(FILE *out, const struct counts *counts, const char *subject);
/* Only the rows, as for an interval. */
void counts_print_rows(FILE *out, const struct counts *counts);
void counts_print_regions(FILE *out, const struct counts *counts);
/* A line for each reason for missing counts, for runs that failed, and for missed CPU time. */
void counts_problems(const struct counts *counts, string_vector *lines);

void counts_print_separated(FILE *out, const struct counts *counts, const char *separator);
/* As rows of EVENT@REGION. */
void counts_print_separated_regions(FILE *out, const struct counts *counts, const char *separator);

/* Why the counters missed CPU time; NULL if they did not. */
const char *counts_missed_cause(const struct counts *counts);

json_t *counts_json(const struct counts *counts);

/* Shared by the printers: the parts if there are any, and else the total. */
static inline const count_rows *counts_shown_rows(const struct counts *counts)
{
    return counts->parts.count ? &counts->parts : &counts->total;
}

static inline uint64_t counts_runs_left_out(const struct counts *counts)
{
    uint64_t runs = 0;
    vector_each(ended, &counts->left_out)
        runs += ended->count;
    return runs;
}

/* perf's two words for a missing count. */
static inline const char *count_missing_text(const struct counted_event *event)
{
    return event->problem ? "<not supported>" : "<not counted>";
}

/* "CPU3" or "name-tid", printable, to be freed; NULL for the total. */
char *count_row_label(const struct count_row *row);
