/* Loops are the cycles of the control flow that was seen: a backward jump alone may be none. */
#pragma once

#include "profile/model/profile.h"

struct loop {
    uint32_t head, last; /* frame ids: where it is mostly entered, and its last taken jump */
    uint64_t iterations, entries, exits;
};

typedef VECTOR(struct loop) loops;

/* Outer loops and those inside them, in no order. */
void find_loops(const struct profile *profile, loops *found);
