/* Notices the parts of a recording that are newer than this reader, which knows perf 7.2's. */
#pragma once

#include "perfdata/records/event.h"

/* Zero-initialised is none. Each has a bit for each number, or the bits of an attr's field. */
struct unknown_parts {
    uint64_t kernel_records, tool_records, features[2];
    uint64_t sample_fields, read_formats, branch_flags, attr_flags;
    bool has_attr_fields, has_far_records;
};

void unknown_parts_check_record(struct unknown_parts *parts, uint32_t type);
void unknown_parts_check_feature(struct unknown_parts *parts, uint64_t feature);
/* `attr` was decoded from `stored`. */
void unknown_parts_check_attr(struct unknown_parts *parts, const struct perf_event_attr *attr,
                              struct cursor stored);
void unknown_parts_add_note(const struct unknown_parts *parts, string_vector *notes);
