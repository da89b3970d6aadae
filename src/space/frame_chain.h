/*
 * Call chains that the kernel made by following frame pointers. A function that has no frame record
 * leaves its caller out of such a chain, and one that uses the register for data ends it.
 */
#pragma once

#include "space/chain.h"
#include "space/frame.h"

/* What is known of a chain's user part. */
struct chain_repair {
    size_t sound_frames; /* the callers of this many of its first frames are right */
    bool has_ended;      /* it is all unwound, since the kernel's chain was wrong */
    bool has_root;
};

/*
 * Appends `chain` to `words` with the callers that the sample's registers and stack show it to
 * lack. False, and nothing is appended, if there are none.
 */
bool frame_chain_repair(struct step_caches *caches, const char *arch, const struct process *process,
                        const struct sample *sample, struct cursor chain, u64_vector *words,
                        struct chain_repair *repair);
/* STACK_WHOLE also where the code is not at hand. `max_frames` is the kernel's limit. */
enum stack_end frame_chain_check(struct step_caches *caches, const struct process *process,
                                 const struct sample *sample, const chain_frames *frames,
                                 const struct chain_repair *repair, size_t max_frames);
