/*
 * Joins call chains whose user part the kernel deferred (Linux 6.19). Such a sample's chain ends
 * with a marker and a cookie. The user part follows in a record of its own, with the same cookie,
 * when the thread returns to user space. That can be much later, so the samples wait here.
 */
#pragma once

#include "base/map.h"
#include "perfdata/records/sample.h"

/* The record is a sample, valid during the call. `extra` is what was held with it. */
typedef void deferred_taker(void *context, const struct record *record, const struct event *event,
                            struct bytes extra);

/* Starts with the first two set, and the rest zero. */
struct deferred_chains {
    deferred_taker *take;
    void *context;
    struct map thread_numbers; /* by tid */
    VECTOR(struct deferring_thread) threads;
    size_t held_bytes;
    byte_vector joined;
};

/* 0 if the sample's chain waits for nothing. */
static inline uint64_t sample_deferred_cookie(const struct sample_record *sample)
{
    struct cursor chain = sample->callchain;
    if (cursor_left(&chain) < 16)
        return 0;
    chain.at = chain.end - 16;
    return cursor_u64(&chain) == CONTEXT_USER_DEFERRED ? cursor_u64(&chain) : 0;
}

/* Copies a sample that has a cookie. It is passed on once: joined, or as it is if that cannot be.
 */
void deferred_hold(struct deferred_chains *chains, const struct record *record,
                   const struct sample_record *sample, struct bytes extra);
/* Takes in any record but a sample. Call it before the record changes the address space. */
void deferred_apply(struct deferred_chains *chains, const struct record *record,
                    const struct event *event);
/* Passes on all that still waits, and frees the rest. */
void deferred_finish(struct deferred_chains *chains);
