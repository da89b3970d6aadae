/* A sample record, decoded in place: its arrays point into the record. */
#pragma once

#include "perfdata/records/record.h"

enum { CPU_UNKNOWN = -1 };

struct sample_record {
    const struct event *event;
    uint64_t ip, time, address, id, period, weight, data_source;
    int32_t pid, tid, cpu;
    uint16_t misc;
    struct cursor read_values; /* laid out by attr.read_format */
    struct cursor callchain;   /* words: addresses, leaf first, and PERF_CONTEXT_ markers */
    struct bytes raw;
    struct cursor branches; /* entries of BRANCH_ENTRY_SIZE bytes, newest first */
    uint64_t registers_abi;
    struct cursor registers; /* one word for each bit of attr.sample_regs_user */
    struct bytes stack;      /* the valid part of the dump, from the stack pointer up */
    /* Where the record's variable parts lie, for those who rewrite it. */
    const uint8_t *callchain_field, *raw_field, *branches_field, *registers_field, *stack_field,
        *tail_field;
};

/* False if the record is shorter than its attr says. */
bool sample_decode(const struct record *record, const struct event *event,
                   struct sample_record *sample);

static inline unsigned sample_mode(const struct sample_record *sample)
{
    return sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* Such a sample of `perf record --off-cpu` stands for all short waits with its stack. */
static inline bool sample_is_sum_of_waits(const struct sample_record *sample)
{
    return sample->time >= SUMMED_WAITS_TIME && sample->event->state == STATE_BLOCKED;
}

struct read_value {
    uint64_t id, value;
};

/* The counters that a sample with PERF_SAMPLE_READ carries, one at a time. */
size_t sample_value_count(const struct sample_record *sample);
struct read_value sample_value(const struct sample_record *sample, size_t index);

enum {
    DROP_RAW = 1,
    DROP_USER_STATE = 2, /* the registers and the stack dump */
};

/*
 * Appends the sample with another call chain, and without the parts in `drop`. Its attr must then
 * lose them too. Only for records in the host's byte order.
 */
void sample_rewrite(byte_vector *out, const struct record *record,
                    const struct sample_record *sample, const u64_vector *callchain, unsigned drop);
/* Appends the sample with its stack dump cut to the valid part. */
void sample_copy_trimmed(byte_vector *out, const struct record *record,
                         const struct sample_record *sample);
