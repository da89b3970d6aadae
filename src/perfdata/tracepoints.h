/* The tracepoint formats that a recording carries. Not thread-safe. */
#pragma once

#include "perfdata/header.h"
#include "perfdata/sample.h"

struct tracepoints;

/* Also gives its name to each tracepoint event that has none. NULL if there are no formats. */
struct tracepoints *tracepoints_load(struct header *header);
void tracepoints_free(struct tracepoints *tracepoints);

/* A sample's fields as the kernel prints them, valid until the next call; NULL if it has none. */
const char *tracepoints_format(struct tracepoints *tracepoints, const struct sample *sample);
