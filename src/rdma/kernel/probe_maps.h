/* What probes.bpf.c and the code that loads it both know, besides kernel_event.h. */
#pragma once

#include "rdma/kernel/kernel_event.h"

enum { PROBE_KINDS = 2 * KERNEL_REFUSED };

/* The value of a per-CPU array. It has an entry for each kind of event, since one program can
 * interrupt another. */
struct probe_scratch {
    struct kernel_event event;
    uint64_t lost;
    uint64_t stood_in; /* calls that a spare program has taken */
};

/* One run of the programs of a kind. They share their array of arguments. */
struct probed_call {
    uint64_t *arguments;
    uint64_t kind;
};
