/* Judges whether a chain that the kernel made by following frame pointers is whole. */
#pragma once

#include "unwind/chain_repair.h"

struct checked_chain {
    struct step_caches *caches;
    const char *arch; /* the recording's, or NULL */
    const struct process *process;
    const struct sample_record *sample;
    struct chain_repair repair;
    size_t max_frames; /* the kernel's limit */
};

/*
 * STACK_WHOLE also where files are missing. Drops the frames beyond a fiber's root, which come from
 * a frame pointer that its creator left behind.
 */
enum stack_end chain_check(const struct checked_chain *chain, frame_vector *frames);
