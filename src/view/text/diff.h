/* What changed between the two sides of a comparison, by function. */
#pragma once

#include "base/format/json.h"
#include "profile/tree/outline.h"

#include <stdio.h>

struct diff_row {
    const char *name, *object;
    struct weight sides[2];
    uint64_t waited; /* how much of the two periods was off the CPU */
};

struct diff {
    const struct outline *outline;
    struct diff_row total;
    VECTOR(struct diff_row) rows; /* the largest change first */
};

/* With `children`, a function's weight includes what it calls. */
void diff_build(struct diff *diff, const struct outline *comparison, bool children);
void diff_cleanup(struct diff *diff);

/* Two periods, and how much of their sum was off the CPU. */
struct change {
    uint64_t before, after, waited;
};

bool diff_is_noise(const struct outline *comparison, struct change change);
bool diff_row_is_noise(const struct diff *diff, const struct diff_row *row);
/* By how many percent the total grew. */
double diff_growth(const struct diff *diff);

/* Leaves out functions below `percent_limit` on both sides. The paths are printable. */
void diff_print(FILE *out, const struct diff *diff, char *const paths[static 2],
                double percent_limit);
json_t *diff_json(const struct diff *diff, char *const paths[static 2]);
