/* The parts of a sample that are read from a stopped thread. */
#pragma once

#include "perfdata/records/branch.h"
#include "record/tracer/tracee.h"

/* Zero-initialised is empty. */
struct tracee_sample {
    uint64_t ip;
    byte_vector fields; /* those after the period, but for the branches */
    size_t branches_at;
};

void tracee_sample_take(struct tracee_sample *sample, const struct perf_event_attr *attr,
                        const struct tracee *tracee, const struct thread_registers *registers);
/* Appends the fields after the period, as `attr` lays them out. `branches` are oldest first. */
void tracee_sample_pack(byte_vector *out, const struct tracee_sample *sample,
                        const struct perf_event_attr *attr, const struct branch *branches,
                        size_t branch_count);
