/* Compares the perf events' samples with the CPU time that was used, and explains the difference.
 */
#pragma once

#include "record/samplers/perf/ring_reader.h"

/* Call once the sampler has stopped. */
struct cpu_coverage cpu_gaps_find(const struct ring_reader *reader, struct cpu_use used);
/* Whether that needs cpu_usage's `polls_children`. */
bool cpu_gaps_need_system_time(const struct event_set *events);
