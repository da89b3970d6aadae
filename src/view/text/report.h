/* A profile's table and call trees, as text or JSON. */
#pragma once

#include "profile/tree/call_tree.h"

#include <stdio.h>

enum report_trees {
    TREES_NONE,
    TREES_OVERVIEW, /* the hottest paths of the whole profile, in what is left of a screen */
    TREES_CALLEES,  /* under each row */
    TREES_CALLERS,
};

struct report_options {
    struct sort_keys keys;
    enum report_trees trees;
    bool shows_totals, sorts_by_total, shows_samples;
    double percent_limit, tree_percent_limit;
    size_t max_rows;   /* 0: all */
    size_t columns;    /* 0: no limit */
    size_t tree_lines; /* for the overview */
};

/* "12,345 samples of cpu-clock (3.09 s)". */
void report_print_heading(FILE *out, const struct profile *profile,
                          const struct profile_event *event);
void report_print_text(FILE *out, const struct table *table, const struct profile_event *event,
                       const struct report_options *options);
/* The event's element of `report --json`. */
json_t *report_to_json(const struct table *table, const struct profile_event *event,
                       const struct report_options *options);
