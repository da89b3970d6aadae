/* "comm;root;..;leaf COUNT" lines, as flame graph tools read them. */
#pragma once

#include "profile/table.h"

#include <stdio.h>

/* Inlined frames appear if the labels have them. */
void folded_print(FILE *out, const struct labels *labels, uint32_t event, bool weighs_by_period);
