/* The hottest blocks and loops of a profile with branch stacks. Its functions need source lines. */
#pragma once

#include "profile/model/functions.h"

#include <stdio.h>

enum flow_view { FLOW_BLOCKS, FLOW_LOOPS };

/* `max_rows` of 0 gives all. */
void flow_print_text(FILE *out, const struct functions *functions, enum flow_view view,
                     size_t max_rows);
json_t *flow_to_json(const struct functions *functions, enum flow_view view);
