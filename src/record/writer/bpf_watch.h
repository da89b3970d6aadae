/*
 * The kernel reports a BPF program only when a recorded task loads or unloads it. This makes the
 * records for all others. For one thread.
 */
#pragma once

#include "object/elf/symbol_table.h"
#include "perfdata/records/record.h"

struct bpf_function {
    uint32_t program, length;
    uint64_t start;
    uint64_t loaded_at; /* on the recording's clock; 0 if before the start */
    char name[48];
};

/* Zero-initialised, then started. */
struct bpf_watch {
    const struct perf_event_attr *attr;
    bool may_ask; /* the kernel lists programs only for CAP_SYS_ADMIN */
    u32_vector programs;
    VECTOR(struct bpf_function) functions;
    uint64_t looked_at;
};

/* These append records, laid out for `attr`. */
void bpf_watch_start(struct bpf_watch *watch, const struct perf_event_attr *attr,
                     byte_vector *records);
/* Adds what only kallsyms knows of the programs at the start. */
void bpf_watch_describe(const struct bpf_watch *watch, const struct symbol_table *listed,
                        byte_vector *records);
void bpf_watch_poll(struct bpf_watch *watch, byte_vector *records);
void bpf_watch_cleanup(struct bpf_watch *watch);
