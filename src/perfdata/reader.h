/* Reads a recording: its header, then its records in time order. Not thread-safe. */
#pragma once

#include "perfdata/header.h"
#include "perfdata/records/order.h"

struct reader;

/* `path` is a file, a --threads directory, a FIFO, or "-" for standard input. */
struct error *reader_open(const char *path, struct reader **reader);
/* `files` are mapped files that outlive the reader: the recording, then any --threads parts. */
struct error *reader_open_mapped(const char *name, const struct bytes *files, size_t count,
                                 struct reader **reader);
void reader_free(struct reader *reader);
DEFINE_CLEANUP(struct reader, reader_free)

/* In pipe mode it can still grow while records are read. */
struct header *reader_header(struct reader *reader);
/* The mapped files, as reader_open_mapped takes them. None for a stream. */
size_t reader_files(const struct reader *reader, const struct bytes **files);
/* When the file was last written, in nanoseconds of wall time; 0 if not known. */
uint64_t reader_file_time(const struct reader *reader);

/* The next records that the kernel wrote, valid until the next call. 0 at the end. */
size_t reader_next(struct reader *reader, const struct queued_record **records);

/* `total` is 0 for a stream. */
void reader_progress(const struct reader *reader, uint64_t *done, uint64_t *total);
/* Once at the end: false if the recording is cut short, unfinished or damaged on the way. */
bool reader_is_whole(const struct reader *reader);
/* What was damaged or skipped so far. */
const string_vector *reader_notes(const struct reader *reader);
/* The limit on which reading has ended, if it has. */
struct error *reader_take_refusal(struct reader *reader);
