/* What a profile's flow says about the code of one module. */
#pragma once

#include "profile/model/profile.h"

struct execution_step {
    uint64_t offset, count; /* the count holds up to the next step */
};

struct execution {
    VECTOR(struct execution_step) steps;
    struct map taken_numbers; /* by offset */
    u64_vector taken;
};

void execution_measure(struct execution *execution, const struct profile *profile,
                       const struct module *module);
/* How many of the recorded blocks ran through the instruction at an offset. */
uint64_t execution_count(const struct execution *execution, uint64_t offset);
/* How many of those ended there, by taking its branch. */
uint64_t execution_taken(const struct execution *execution, uint64_t offset);
void execution_cleanup(struct execution *execution);
