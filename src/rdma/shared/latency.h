/* A histogram of durations in any unit, true to within 1/16. Zero-initialised is empty. */
#pragma once

#include <stdint.h>

enum { LATENCY_STEP_BITS = 3, LATENCY_BUCKETS = 40 << LATENCY_STEP_BITS };

struct latency {
    uint64_t buckets[LATENCY_BUCKETS];
};

static inline unsigned latency_bucket(uint64_t duration)
{
    unsigned shift =
        63 - LATENCY_STEP_BITS - (unsigned)__builtin_clzll(duration | 1U << LATENCY_STEP_BITS);
    unsigned bucket = (shift << LATENCY_STEP_BITS) + (unsigned)(duration >> shift);
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static inline void latency_add(struct latency *latency, uint64_t duration)
{
    latency->buckets[latency_bucket(duration)]++;
}

uint64_t latency_count(const struct latency *latency);
/* The duration that `percent` of the entries do not pass; 0 if there are none. */
double latency_percentile(const struct latency *latency, double percent);
