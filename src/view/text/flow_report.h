/* The hottest blocks and loops of a profile with branch stacks. Its labels need source lines. */
#pragma once

#include "profile/model/functions.h"

#include <stdio.h>

enum flow_view { FLOW_BLOCKS, FLOW_LOOPS };

/* `most_rows` of 0 gives all. */
void flow_print_text(FILE *out, const struct labels *labels, enum flow_view view, size_t most_rows);
json_t *flow_to_json(const struct labels *labels, enum flow_view view);
