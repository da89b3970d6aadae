/* Compares a finished run's samples with the CPU time that it used, and explains the difference. */
#pragma once

#include "capture/cpu_usage.h"
#include "capture/intake.h"
#include "perfdata/cpu_coverage.h"

/* Call after intake_finish. */
struct cpu_coverage cpu_gaps_find(const struct intake *intake, struct cpu_use used);
/* Whether it needs cpu_usage's `polls_children`. */
bool cpu_gaps_need_system_time(const struct intake *intake);
