/* How many samples each module has a part in, and how many of those lack a name in it. */
#pragma once

#include "profile/model/functions.h"
#include "profile/tree/cut_stacks.h"
#include "symbolize/status.h"

struct module_coverage {
    struct module *module;
    uint64_t own_samples;
    uint64_t samples;         /* anywhere in the stack */
    uint64_t unnamed_samples; /* anywhere in the stack */
    uint64_t unnamed_own_samples;
};

struct coverage {
    VECTOR(struct module_coverage) modules; /* those in the profile, most own samples first */
    uint64_t samples, unnamed_own_samples;
};

void coverage_measure(struct coverage *coverage, const struct functions *functions);
void coverage_cleanup(struct coverage *coverage);

/* One line for each module that matters and lacks names. */
void coverage_add_notes(const struct coverage *coverage, string_vector *notes);
