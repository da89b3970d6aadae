/* How often each branch was taken and each stretch of straight-line code ran, from branch stacks.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"

/* Both ends are frame ids of a profile. */
struct flow_edge {
    uint32_t from, to;
    uint64_t count, mispredicted;
    uint64_t followed; /* times that the block at its target was seen too */
    uint8_t type;
};

/* From a branch's target to the next taken branch, both included. */
struct flow_block {
    uint32_t first, last;
    uint64_t count;
    uint64_t cycles, timed; /* `timed` runs had a cycle count */
};

/* Zero-initialised is empty. */
struct flow {
    VECTOR(struct flow_edge) edges;
    VECTOR(struct flow_block) blocks;
    struct map edge_numbers, block_numbers;
};

struct flow_edge *flow_edge(struct flow *flow, uint32_t from, uint32_t to);
struct flow_block *flow_block(struct flow *flow, uint32_t first, uint32_t last);
void flow_cleanup(struct flow *flow);
