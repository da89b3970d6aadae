/* The verdict of `diff --fail-above`, which must not pass because part of a run is missing. */
#pragma once

#include "cli/options/input.h"
#include "view/text/diff.h"

/* Why the two runs' totals cannot be compared; NULL if they can. To be freed. */
char *threshold_obstacle(const struct recording *before, const struct recording *after,
                         const char **advice);

struct compared_runs {
    const struct recording *sides[2];
    const struct event *events[2];
    const struct filter *filter;
    const struct diff *diff;
};

/* Says why, if the growth is above `percent`. Fails if time that samples miss would decide that. */
struct error *threshold_judge(const struct compared_runs *runs, double percent, bool *is_above);
