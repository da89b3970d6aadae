/* The parts of a sample that are read from a stopped thread. */
#pragma once

#include "capture/tracee.h"
#include "perfdata/branch.h"

/* Appends the fields after the period, as `attr` lays them out. `branches` are oldest first. */
void pack_tracee_sample(byte_vector *out, const struct perf_event_attr *attr,
                        const struct tracee *tracee, const struct thread_registers *registers,
                        const struct branch *branches, size_t branch_count);
