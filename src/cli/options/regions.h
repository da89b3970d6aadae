/* The options of `record` and `stat` that choose which parts of a run to measure. */
#pragma once

#include "record/settings/region_settings.h"

#include <argp.h>

/* An argp child. Its input is a zero-initialised struct region_settings. */
extern const struct argp region_parser;
