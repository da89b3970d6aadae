/* Times as options take them: 10, 2.5s, 200ms, 5m, 1h or 1d. A bare number is seconds. */
#pragma once

#include "cli/arguments.h"

/* In nanoseconds; 0 if the text is no time. */
uint64_t duration_parse(const char *text);
/* The same, but a mistake ends the command. */
uint64_t usage_duration(const struct argp_state *state, const char *option, const char *text);
