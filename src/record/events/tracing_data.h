/* The formats of tracepoints, as perf.data carries them, so that any reader can print their fields.
 */
#pragma once

#include "record/events/event_spec.h"

/* Appends nothing unless some of the settled events are tracepoints. */
struct error *tracing_data_write(const event_specs *events, byte_vector *out);
