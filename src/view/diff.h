/* What changed between the two sides of a comparison, by function. */
#pragma once

#include "base/json.h"
#include "view/outline.h"

#include <stdio.h>

struct diff_row {
    const char *name, *object;
    struct weight sides[2];
};

struct diff {
    const struct outline *outline;
    struct diff_row total;
    VECTOR(struct diff_row) rows; /* the largest change first */
};

/* With `children`, a function's weight includes what it calls. */
void diff_build(struct diff *diff, const struct outline *comparison, bool children);
void diff_cleanup(struct diff *diff);

/* The largest change between these two periods that sampling alone would explain. */
double diff_noise(const struct outline *comparison, uint64_t before, uint64_t after);
bool diff_is_noise(const struct outline *comparison, uint64_t before, uint64_t after);
/* By how many percent the total grew. */
double diff_growth(const struct diff *diff);

/* Leaves out functions below `percent_limit` on both sides. The paths are printable. */
void diff_print(FILE *out, const struct diff *diff, char *const paths[static 2],
                double percent_limit);
json_t *diff_json(const struct diff *diff, char *const paths[static 2]);
