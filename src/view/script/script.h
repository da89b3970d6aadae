/* Every sample as text, in the layout of `perf script`. */
#pragma once

#include "profile/input/replay.h"
#include "view/script/fields.h"

#include <stdio.h>

struct script_options {
    struct script_fields fields;
    bool shows_inlined, hides_stacks, in_nanoseconds, shows_mappings;
    size_t max_frames; /* 0: all */
    struct filter *filter;
    progress_hook *progress;
};

/* Adds to the recording's notes what lacked names, and how many stacks were cut. */
struct error *script_print(FILE *out, struct recording *recording,
                           const struct script_options *options);
