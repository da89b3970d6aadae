/* The recorder's first thread: it empties the rings quickly, and hands their records on. */
#pragma once

#include "capture/sampler.h"
#include "capture/scribe.h"

/* Zero-initialised, then started. */
struct intake {
    struct sampler *sampler;
    struct scribe *scribe;
    struct jit_files jit_files;
    struct build_id vdso;
    byte_vector batch;
    uint64_t submitted_at;
    uint64_t lost_in_kernel, lost_in_queue, unreported_drops;
    uint8_t *scratch;
};

/* Also asks the scheduler to run the calling thread promptly. */
void intake_start(struct intake *intake, struct sampler *sampler, struct scribe *scribe);
/* Waits for records, for a short while, or for `other_fd`; then empties the rings. */
void intake_step(struct intake *intake, int other_fd);
/* Stops the events and takes the last records. */
void intake_finish(struct intake *intake);
void intake_cleanup(struct intake *intake);
