/*
 * Guesses where a wait that no peek caught took place, from its length and that of the wait before.
 *
 * Peeks miss many short waits, and the shorter the more. But the length of every wait is known, and
 * waits of about one length have the same chance. So one that was missed gets the site of the
 * latest of its length that was caught.
 *
 * A peek can lengthen the wait that it catches, by taking the CPU from the thread or from its
 * waker. A short wait then looks like those of another site. So it also stands for the shorter
 * lengths that it may have had, and waits are first told apart by the one before, which that peek
 * cannot change.
 */
#pragma once

#include "base/vector.h"

/* Zero-initialised. Times are in nanoseconds, and a site is a number other than 0. */
struct wait_lengths {
    u32_vector sites;           /* by class of length */
    u32_vector sites_after[10]; /* the same for short waits, by the length of the wait before */
    VECTOR(int) leads;          /* by class: how many more were caught than missed, of late */
    uint64_t previous;          /* the length of the thread's latest wait; set by the owner */
};

size_t wait_length_class(uint64_t length);
/* The peek began `age` into the wait. */
void wait_lengths_learn(struct wait_lengths *lengths, uint32_t site, uint64_t length, uint64_t age);
/* Both give 0 if no wait between half and twice that length was caught. */
uint32_t wait_lengths_guess(struct wait_lengths *lengths, uint64_t length);
uint32_t wait_lengths_site_near(const struct wait_lengths *lengths, size_t class);
void wait_lengths_cleanup(struct wait_lengths *lengths);
