/*
 * Puts tracepoints' fields, as the kernel prints them, into a stream of text. A format is a small
 * program from the recording, and libtraceevent runs it unchecked, so that is done in a confined
 * process, for many samples at a time.
 */
#pragma once

#include "perfdata/records/sample.h"
#include "perfdata/tracepoints.h"

#include <stdio.h>

struct trace_fields;

/* Borrows all. `tracepoints` may be NULL. */
struct trace_fields *trace_fields_new(const struct tracepoints *tracepoints, FILE *out,
                                      string_vector *notes);
/* Writes what is left to `out`. */
void trace_fields_free(struct trace_fields *fields);
DEFINE_CLEANUP(struct trace_fields, trace_fields_free)

/* Where all other text for `out` must go. */
FILE *trace_fields_stream(const struct trace_fields *fields);
/* Adds the sample's fields, if it has any, at the present end of that stream. */
void trace_fields_print(struct trace_fields *fields, const struct sample_record *sample);
