/* The recorder's second thread: it orders records, unwinds their stacks, and writes the file. */
#pragma once

#include "perfdata/cpu_coverage.h"
#include "perfdata/run_end.h"
#include "record/file/jit_files.h"
#include "record/file/record_files.h"

struct record_losses {
    uint64_t in_rings, in_queue; /* samples that were taken, and found no room */
    uint64_t skipped_periods;    /* samples that a late timer never took */
    uint64_t side_records;       /* of mappings, names and tasks */
    uint64_t region_calls;       /* of the program, that were lost or seen late */
    uint64_t throttles;
};

/* The losses and the coverage are those of the whole run; the rest is about its last file. */
struct record_summary {
    struct finished_file *file;
    struct run_end end;
    struct sample_totals totals;
    struct record_losses losses;
    struct cpu_coverage cpu_coverage;
    uint64_t file_size;
    uint64_t unmeasured; /* samples from outside the regions */
    bool had_cramped_rings;
};

static inline void record_summary_cleanup(struct record_summary *summary)
{
    finished_file_free(summary->file);
}

struct scribe;

/* `live` has the events as the kernel lays out their records. All is borrowed. */
struct error *scribe_new(const struct record_settings *settings, const struct header *live,
                         struct scribe **result);
void scribe_free(struct scribe *scribe);
DEFINE_CLEANUP(struct scribe, scribe_free)

/* Call before the first batch: gives the file its name, or starts the sink. */
struct error *scribe_begin(struct scribe *scribe);

/* Where the reader of the rings pins files. */
struct store *scribe_store(struct scribe *scribe);
/* As jit_files_note and jit_files_forget. */
void scribe_note_jit(struct scribe *scribe, const struct mapping_record *mapping);
void scribe_forget_jit(struct scribe *scribe, int32_t pid);

/* Whether samples should be dropped for now. */
bool scribe_is_behind(struct scribe *scribe);
/* Whether writing has failed, so that recording should stop. */
bool scribe_has_failed(const struct scribe *scribe);
/* Takes whole records, in any order. No later batch has one from before `complete_until`. */
void scribe_submit(struct scribe *scribe, byte_vector *records, uint64_t complete_until);
/* Asks for the file to end at `time`, and for another to start. */
void scribe_switch_at(struct scribe *scribe, uint64_t time);
/* Ends the recording at this time, however long stopping the events takes. */
void scribe_end_at(struct scribe *scribe, uint64_t time);
/* Writes what is left, then the build-ids and names, and fills the cache. The file gets what
 * the summary says of the run, and the summary what is known of the file. */
struct error *scribe_finish(struct scribe *scribe, uint64_t ended_at,
                            struct record_summary *summary);
