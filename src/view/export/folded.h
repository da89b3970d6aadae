/* "comm;root;..;leaf COUNT" lines, as flame graph tools read them. */
#pragma once

#include "profile/tree/table.h"

#include <stdio.h>

enum folded_count {
    FOLDED_SAMPLES,
    FOLDED_PERIOD,
    FOLDED_SAMPLES_BY_PERIOD, /* as many in all as there are samples */
};

/* Inlined frames appear if the functions have them. */
void folded_print(FILE *out, const struct functions *functions, uint32_t event,
                  enum folded_count count);
