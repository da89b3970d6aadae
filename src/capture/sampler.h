/* The open events of a recording, and their rings. */
#pragma once

#include "capture/event_plan.h"

/* Zero-initialised is empty. */
struct sampler {
    struct header live; /* the events as the kernel has them, for decoding its records */
    struct event_plan plan;
    struct ring_set rings;
    u32_vector cpus; /* all that are online */
    VECTOR(int) side_fds, sample_fds;
    struct map watched_threads; /* those with side events */
    struct map sampled_threads, sampled_processes;
    bool samples_all;
};

/* A program's events start at its exec. Those on other targets wait to be started. */
struct error *sampler_open(struct sampler *sampler, const struct record_settings *settings,
                           int program);
void sampler_start_side_records(const struct sampler *sampler);
void sampler_start_samples(const struct sampler *sampler);
void sampler_stop(const struct sampler *sampler);

/* Whether a thread that is running at the start is among the targets. */
bool sampler_follows(const struct sampler *sampler, int32_t pid, int32_t tid);
/* All that the kernel has dropped, including what it had no later chance to report; 0 before
 * Linux 6.0. */
uint64_t sampler_lost(const struct sampler *sampler);
void sampler_cleanup(struct sampler *sampler);
