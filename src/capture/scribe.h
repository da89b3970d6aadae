/* The recorder's second thread: it orders records, unwinds their stacks, and writes the file. */
#pragma once

#include "capture/jit_files.h"
#include "capture/settings.h"
#include "space/chain.h"

struct record_summary {
    uint64_t samples, lost_in_kernel, lost_in_queue, throttles, file_size;
    uint64_t samples_by_end[STACK_END_KINDS];
};

struct scribe;

/* `live` has the events as the kernel lays out their records. All is borrowed. */
struct error *scribe_new(const struct record_settings *settings, const struct header *live, int fd,
                         struct scribe **scribe);
void scribe_free(struct scribe *scribe);
DEFINE_CLEANUP(struct scribe, scribe_free)

/* Where the reader of the rings pins files. */
struct store *scribe_store(struct scribe *scribe);
/* Whether samples should be dropped for now. */
bool scribe_is_behind(struct scribe *scribe);
/* Whether writing has failed, so that recording should stop. */
bool scribe_has_failed(const struct scribe *scribe);
/* Takes whole records, in any order. No later batch has one from before `complete_until`. */
void scribe_submit(struct scribe *scribe, byte_vector *records, uint64_t complete_until);
/* Writes what is left, then the build-ids and names, and fills the cache. Adds to the summary. */
struct error *scribe_finish(struct scribe *scribe, const struct jit_files *jit_files,
                            struct record_summary *summary);
