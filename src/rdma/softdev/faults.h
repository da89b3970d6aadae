/* Decides what `--fault` does to a packet. */
#pragma once

#include "rdma/softdev/settings.h"

struct fate {
    bool drop, reorder, duplicate, delay;
};

/* The same seed, stream and position always give the same fate. */
struct fate packet_fate(const struct roce_faults *faults, uint32_t stream, uint64_t position);

static inline bool faults_touch_packets(const struct roce_faults *faults)
{
    return faults->drop > 0 || faults->reorder > 0 || faults->duplicate > 0 || faults->delay > 0;
}
