/*
 * Tries what the CPU's counters can do. An event that opens need not work: a hypervisor may offer
 * counters that never interrupt, or that stand still. Each answer is kept. Not thread-safe.
 */
#pragma once

#include <stdbool.h>

enum pmu_state {
    PMU_WORKS,
    PMU_UNTRIED, /* the kernel refuses for another cause, such as permission */
    PMU_ABSENT,
    PMU_LACKS_CYCLES,
    PMU_CANNOT_SAMPLE,
    PMU_NEVER_INTERRUPTS,
};

bool pmu_exists(void);
/* Whether cycles are counted as 0 while a thread runs. */
bool pmu_stands_still(void);
enum pmu_state pmu_sampling_state(void);
/* A clause that starts "this machine", or NULL if there is no known obstacle. */
const char *why_cycles_give_no_samples(void);
/* Whether this user can sample cycles with branch stacks. */
bool has_branch_hardware(void);
