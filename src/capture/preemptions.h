/*
 * Where a thread was preempted, for users who may not sample context switches.
 *
 * A timer preempts a thread anywhere, so its last sample is a fair guess. But a thread that wakes
 * another is often preempted in that very call, where it is seldom sampled. The kernel hides the
 * registers of a preempted thread, yet the return addresses in its stack show when it has left the
 * place of its last sample, and how far it is on the way to a place where it was seen before.
 */
#pragma once

#include "capture/wait_lengths.h"
#include "capture/wait_sites.h"

/* One thread's. Zero-initialised. */
struct preemptions {
    wait_sites sampled; /* its latest samples, as a ring */
    size_t newest;
    bool has_last_sample; /* the owner clears this when the thread blocks */
    wait_sites sites;
    uint32_t peeked;                /* what a peek found in this preemption, or 0 */
    struct wait_lengths lengths[2]; /* without and with a last sample */
};

void preemptions_note_sample(struct preemptions *preemptions, uint64_t ip, const u64_vector *chain,
                             uint64_t base, struct bytes stack);
/* `blocked` are the sites at which the thread has blocked. */
void preemptions_note_peek(struct preemptions *preemptions, const wait_sites *blocked,
                           uint64_t base, struct bytes stack);
/* The site of the current preemption, or NULL if none is better than the last sample. */
const struct wait_site *preemptions_site(struct preemptions *preemptions, uint64_t length);
void preemptions_cleanup(struct preemptions *preemptions);
