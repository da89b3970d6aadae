/* Starts recording what is already running, of whose past the kernel tells nothing. */
#pragma once

#include "record/samplers/perf/ring_reader.h"

/* Starts the events, and makes the records of existing threads, mappings and waits. It
 * returns when sampling began. */
uint64_t attach_start(struct ring_reader *reader, const struct record_settings *settings);
/* Call after each drain. Reads all processes again if records of them were lost,
 * and attaches anew to those that the kernel has stopped sampling for being setuid. */
void attach_catch_up(struct ring_reader *reader, const struct record_settings *settings);
