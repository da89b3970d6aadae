/* Where records go: to one file, to a series of them, or to memory until they are asked for. */
#pragma once

#include "perfdata/writer.h"
#include "record/file/series.h"
#include "sample/stack.h"

struct sample_totals {
    uint64_t samples, first_time, last_time;
    uint64_t samples_by_end[STACK_END_KINDS];
};

/* A stretch of records in memory. A file can start with it. */
struct segment {
    byte_vector synthesized, records;
    struct sample_totals totals;
};

/* Zero-initialised, then opened. For one thread at a time. */
struct record_files {
    const struct record_settings *settings;
    struct header *header;
    struct destination destination;
    struct output_file file; /* after a finish, its path is where it is */
    struct writer *writer;
    struct sample_totals totals; /* of the file or, with --overwrite, of the last segment */
    VECTOR(struct segment) segments;
    uint64_t flushed_at;
    struct series series;
    uint64_t finished_size;
    bool has_only_part; /* earlier records are in another file, or forgotten */
};

/* Borrows both. The header's events must be final. */
struct error *record_files_open(struct record_files *files, const struct record_settings *settings,
                                struct header *header);
/* Gives the file that is being written its name, and pushes an earlier one aside. */
struct error *record_files_publish(struct record_files *files);
void record_files_cleanup(struct record_files *files);

byte_vector *record_files_buffer(struct record_files *files);
struct error *record_files_flush(struct record_files *files);
struct error *record_files_flush_if_due(struct record_files *files);
bool record_files_is_full(struct record_files *files);

bool record_files_segment_is_full(const struct record_files *files);
/* Starts a segment, and forgets old ones. Returns its synthesized records, for the caller to fill.
 */
byte_vector *record_files_next_segment(struct record_files *files);

/* Completes the file with what the header now says. `totals` is then that of the whole file. */
struct error *record_files_finish(struct record_files *files, bool is_last);
/* After a finish: starts the next file. Takes the bytes of `synthesized`. */
struct error *record_files_restart(struct record_files *files, byte_vector *synthesized);

/* The last file, which is held open until the program has ended: that may still remove it. */
struct finished_file {
    struct output_file file;
    struct destination destination;
    struct series series;
};

struct finished_file *record_files_take_last(struct record_files *files);
/* Makes sure that the file has a name, and that its path is that name. */
struct error *finished_file_keep(struct finished_file *last,
                                 const struct record_settings *settings);
void finished_file_free(struct finished_file *last);
