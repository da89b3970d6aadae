/*
 * What the record writer does when the kernel has dropped records of mappings and tasks. Any
 * process may then have replaced any of its code, so from the first possible loss until /proc has
 * been read again, no mapping counts.
 */
#pragma once

#include "process/machine.h"

/* Records that only pass from the ring reader to the record writer. */
enum {
    RECORD_MAPPINGS_LOST = 0x7000,
    RECORD_MAPPINGS_FOUND, /* its body is how many records were lost */
};

void lost_mappings_encode(byte_vector *out, uint32_t type, uint64_t count,
                          const struct perf_event_attr *attr, uint64_t time);
/* Appends records that take every process's mappings away, for Sonde and for perf. */
void lost_mappings_unmap_all(const struct machine *machine, const struct perf_event_attr *attr,
                             uint64_t time, byte_vector *out);
