/* Writes a recording to a file, or to a series of files that can each be read alone. */
#pragma once

#include "record/file/record_files.h"
#include "record/writer/record_sink.h"

/* The last file of a recording that has been finished. Zero-initialised is empty. */
struct file_outcome {
    struct finished_file *file;
    struct sample_totals totals;
    uint64_t size;
};

static inline void file_outcome_cleanup(struct file_outcome *outcome)
{
    finished_file_free(outcome->file);
}

struct file_sink;

/* `sink` is set to its functions, and finishing it fills `outcome`. */
struct file_sink *file_sink_new(struct record_sink *sink, struct file_outcome *outcome);
void file_sink_free(struct file_sink *sink);
DEFINE_CLEANUP(struct file_sink, file_sink_free)
