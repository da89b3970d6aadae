/* The recorder's second thread: it orders records, unwinds their stacks, and writes the file. */
#pragma once

#include "perfdata/cpu_coverage.h"
#include "perfdata/run_end.h"
#include "record/writer/jit_files.h"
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

struct record_writer;

/* `live` has the events as the kernel lays out their records. All is borrowed. */
struct error *record_writer_new(const struct record_settings *settings, const struct header *live,
                                struct record_writer **result);
void record_writer_free(struct record_writer *writer);
DEFINE_CLEANUP(struct record_writer, record_writer_free)

/* Call before the first batch: gives the file its name, or starts the sink. */
struct error *record_writer_begin(struct record_writer *writer);

/* Where the reader of the rings pins files. */
struct store *record_writer_store(struct record_writer *writer);
/* As jit_files_note and jit_files_forget. */
void record_writer_note_jit(struct record_writer *writer, const struct mapping_record *mapping);
void record_writer_forget_jit(struct record_writer *writer, int32_t pid);

/* Whether samples should be dropped for now. */
bool record_writer_is_behind(struct record_writer *writer);
/* Whether writing has failed, so that recording should stop. */
bool record_writer_has_failed(const struct record_writer *writer);
/* Takes whole records, in any order. No later batch has one from before `complete_until`. */
void record_writer_submit(struct record_writer *writer, byte_vector *records,
                          uint64_t complete_until);
/* Asks for the file to end at `time`, and for another to start. */
void record_writer_switch_at(struct record_writer *writer, uint64_t time);
/* Ends the recording at this time, however long stopping the events takes. */
void record_writer_end_at(struct record_writer *writer, uint64_t time);
/* Writes what is left, then the build-ids and names, and fills the cache. The file gets what
 * the summary says of the run, and the summary what is known of the file. */
struct error *record_writer_finish(struct record_writer *writer, uint64_t ended_at,
                                   struct record_summary *summary);
