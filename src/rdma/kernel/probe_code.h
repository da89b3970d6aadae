/* The BPF programs that turn a kernel RDMA driver's posts and polls into kernel_events. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "rdma/kernel/kernel_event.h"

#include <bpf/btf.h>
#include <linux/bpf.h>

typedef VECTOR(struct bpf_insn) bpf_code;

/* The value of a per-CPU array, with one entry for each program, since one can interrupt another.
 */
struct probe_scratch {
    struct kernel_event event;
    uint64_t pointer; /* on its way to a register */
    uint64_t lost;
};

struct probe_maps {
    int ring, scratch, stacks;
};

struct probe_plan {
    unsigned kind;      /* of the events */
    unsigned arguments; /* of the probed function */
    uint32_t scratch_entry;
};

/*
 * A post's program runs on entry to the driver, and a refusal's or a completion's on its return.
 * `types` gives the layout of this kernel's structures.
 */
struct error *verbs_probe_code(const struct btf *types, struct probe_plan plan,
                               struct probe_maps maps, bpf_code *code);
