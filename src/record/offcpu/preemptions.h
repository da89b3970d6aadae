/*
 * Where a thread was preempted, for users who may not sample context switches.
 *
 * A timer preempts a thread anywhere, so a fresh sample is a fair guess. But such a user gets no
 * samples in system calls, and a thread that wakes another is often preempted in that very call.
 * The kernel hides the registers of a preempted thread, yet the return addresses in its stack show
 * when it has left the place of its last sample, and how far it is on the way to a place where it
 * was seen before.
 */
#pragma once

#include "base/format/ranges.h"
#include "perfdata/records/sample.h"
#include "record/offcpu/wait_lengths.h"
#include "record/offcpu/wait_sites.h"

/* One thread's. Zero-initialised. */
struct preemptions {
    wait_sites sampled; /* the places of some of its samples, each with other callers */
    size_t newest, next_replaced;
    uint64_t sampled_at;
    uint64_t fresh_for; /* the CPU time until the last sample is stale; 0 if it is */
    wait_sites sites;
    uint32_t peeked;                /* what a peek found in this preemption, or 0 */
    struct wait_lengths lengths[2]; /* without and with a fresh sample */
};

void preemptions_note_sample(struct preemptions *preemptions, const struct sample *sample);
/* Call at each switch. `ran` is empty unless the thread leaves the CPU. */
void preemptions_note_switch(struct preemptions *preemptions, enum thread_state state,
                             struct range ran);
/* `blocked` are the sites at which the thread has blocked. */
void preemptions_note_peek(struct preemptions *preemptions, const wait_sites *blocked,
                           const struct sample_record *peek);
/* The site of the current preemption, or NULL if none is better than a fresh sample. */
struct wait_site *preemptions_site(struct preemptions *preemptions, uint64_t length);
void preemptions_cleanup(struct preemptions *preemptions);
