/*
 * A function without a frame record leaves its caller out of the chain that the kernel follows.
 * This puts back those at the leaf's end.
 */
#pragma once

#include "unwind/frame.h"

/* What is known of a chain's user part. */
struct chain_repair {
    size_t sound_frames; /* the callers of this many of its first frames are right */
    bool has_ended;      /* it is all unwound, since the kernel's chain was wrong */
    bool has_root;
};

/*
 * Adds to the stack, which is not located yet, the callers that the sample's registers and stack
 * dump show it to lack. `scratch` is overwritten.
 */
void chain_add_callers(struct step_caches *caches, const char *arch, const struct process *process,
                       const struct sample_record *sample, struct stack *stack,
                       frame_vector *scratch, struct chain_repair *repair);
