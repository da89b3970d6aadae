/* Branch stacks as perf.data holds them, and the filters that ask for them. */
#pragma once

#include "perfdata/records/sample.h"

/* PERF_BR_ types, with the extended ones following on. */
enum { BRANCH_TYPE_EXTENDED = 16, BRANCH_WRONG_PATH = 1 };

static inline size_t sample_branch_count(const struct sample_record *sample)
{
    return cursor_left(&sample->branches) / BRANCH_ENTRY_SIZE;
}

/* Entry 0 is the newest. */
struct branch sample_branch(const struct sample_record *sample, size_t index);
void branch_encode(byte_vector *out, const struct branch *branch);
/* As perf prints it; "" if unknown. */
const char *branch_type_name(unsigned type);

/* In this mode the entries are the calls that have not returned. */
static inline bool attr_has_lbr_call_stack(const struct perf_event_attr *attr)
{
    return (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
           (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

#define BRANCH_KINDS                                                                        \
    (PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN | \
     PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |  \
     PERF_SAMPLE_BRANCH_CALL)

/* Stacks that `perf inject` made from an ETM or Intel PT trace name no kind, and have all. */
static inline bool attr_has_every_branch(const struct perf_event_attr *attr)
{
    uint64_t kinds = attr->branch_sample_type & (BRANCH_KINDS | PERF_SAMPLE_BRANCH_ABORT_TX);
    return (!kinds || kinds & PERF_SAMPLE_BRANCH_ANY) && !attr_has_lbr_call_stack(attr);
}

static inline bool branch_filter_is_of_levels(uint64_t branch_sample_type)
{
    return branch_sample_type && !(branch_sample_type & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL);
}

/* perf's names for -j, such as "any_call,u". */
struct error *branch_filter_parse(const char *list, uint64_t *branch_sample_type);
/* Appends all of those names. */
void branch_filter_names(string_vector *names);
NEVER_NULL char *branch_filter_text(uint64_t branch_sample_type);
