#include "rdma/shared/latency.h"

uint64_t latency_count(const struct latency *latency)
{
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        count += latency->buckets[bucket];
    return count;
}

static double middle_of(unsigned bucket)
{
    unsigned shift = bucket >> LATENCY_STEP_BITS;
    if (shift <= 1)
        return bucket;
    shift--;
    uint64_t least = (uint64_t)(bucket - (shift << LATENCY_STEP_BITS)) << shift;
    return (double)least + (double)((UINT64_C(1) << shift) - 1) / 2;
}

double latency_percentile(const struct latency *latency, double percent)
{
    double wanted = (double)latency_count(latency) * percent / 100;
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        seen += latency->buckets[bucket];
        if (seen && (double)seen >= wanted)
            return middle_of(bucket);
    }
    return 0;
}
