/* Shares out among its causes the CPU time that a run's samples do not stand for. */
#pragma once

#include "perfdata/cpu_coverage.h"
#include "record/samplers/collector.h"

struct blame {
    struct cpu_coverage *coverage;
    uint64_t left;
};

/* In nanoseconds, of an event of CPU time. */
uint64_t clock_period(const struct event *clock);
/* False if the gap is too small to explain, or within `error` nanoseconds. */
bool blame_start(struct blame *blame, struct cpu_coverage *coverage, double error);
void blame_on(struct blame *blame, enum gap_cause cause, uint64_t at_most);
void blame_lost_samples(struct blame *blame, const struct collector *collector);
