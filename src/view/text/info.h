/* What a recording is: its machine, its counts, and each object with the state of its names. */
#pragma once

#include "profile/tree/coverage.h"

#include <stdio.h>

/* The recording must have been played. */
void info_print(FILE *out, const struct recording *recording, const struct coverage *coverage);
json_t *info_to_json(const struct recording *recording, const struct coverage *coverage);
