/* What follows from counts: instructions per cycle, miss rates, events a second. */
#pragma once

#include "stat/counts.h"

struct rate {
    double value;
    const char *unit; /* in perf's words; NULL if there is no rate */
};

/* The row's count for a run or an interval. For a region, that is the sum over its calls. */
double count_value(const struct counts *counts, const struct count_row *row, size_t index);
struct rate count_rate(const struct counts *counts, const struct count_row *row, size_t index);
/* For how much of the time the event had a counter, in percent. */
double count_running_percent(const struct count *count);
