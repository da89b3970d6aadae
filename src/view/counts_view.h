/* Counts as a table, as perf's separated columns, and as JSON. */
#pragma once

#include "base/json.h"
#include "capture/counts.h"

#include <stdio.h>

/* The heading, rows, regions and times. */
void counts_print(FILE *out, const struct counts *counts, const char *subject);
/* Only the rows, as for an interval. */
void counts_print_rows(FILE *out, const struct counts *counts);
void counts_print_regions(FILE *out, const struct counts *counts);
/* One line for each reason, naming the events that it applies to. */
void counts_problems(const struct counts *counts, string_vector *lines);

void counts_print_separated(FILE *out, const struct counts *counts, const char *separator);
/* As rows of EVENT@REGION. */
void counts_print_separated_regions(FILE *out, const struct counts *counts, const char *separator);

json_t *counts_json(const struct counts *counts);

/* Shared by the printers: the parts if there are any, and else the total. */
static inline const count_rows *counts_shown_rows(const struct counts *counts)
{
    return counts->parts.count ? &counts->parts : &counts->total;
}

/* perf's two words for a missing count. */
static inline const char *count_missing_text(const struct counted_event *event)
{
    return event->problem ? "<not supported>" : "<not counted>";
}

/* "CPU3" or "name-tid", printable, to be freed; NULL for the total. */
char *count_row_label(const struct count_row *row);
