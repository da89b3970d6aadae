/* The open events of a recording, and their rings. */
#pragma once

#include "capture/ring.h"
#include "capture/settings.h"
#include "perfdata/header.h"

/* Zero-initialised is empty. */
struct sampler {
    struct header live; /* the events as the kernel has them, for decoding its records */
    u32_vector cpus;
    VECTOR(int) fds;
    VECTOR(struct ring) sample_rings;
    /* Mappings and tasks have rings of their own: a flood of samples cannot push them out, and each
     * wakes the reader at once. */
    VECTOR(struct ring) side_rings;
    bool samples_kernel;
};

/* The events start at the process's exec, and follow its threads and children. */
struct error *sampler_open(struct sampler *sampler, const struct record_settings *settings,
                           int pid);
void sampler_stop(const struct sampler *sampler);
/* All that the kernel has dropped, including what it had no later chance to report; 0 before
 * Linux 6.0. */
uint64_t sampler_lost(const struct sampler *sampler);
void sampler_cleanup(struct sampler *sampler);
