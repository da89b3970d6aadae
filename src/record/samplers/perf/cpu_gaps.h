/* Compares a finished run's samples with the CPU time that it used, and explains the difference. */
#pragma once

#include "perfdata/cpu_coverage.h"
#include "record/samplers/perf/ring_reader.h"
#include "record/tasks/cpu_usage.h"

/* Call after ring_reader_finish. */
struct cpu_coverage cpu_gaps_find(const struct ring_reader *reader, struct cpu_use used);
/* Whether it needs cpu_usage's `polls_children`. */
bool cpu_gaps_need_system_time(const struct ring_reader *reader);
