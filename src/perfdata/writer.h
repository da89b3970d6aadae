/* Writes a perf.data file that is usable after every flush. Not thread-safe. */
#pragma once

#include "perfdata/header.h"

struct writer;

/* Borrows both. The header's events, ids and compression level must be final. */
struct writer *writer_new(int fd, const char *path, const struct header *header);
void writer_free(struct writer *writer);
DEFINE_CLEANUP(struct writer, writer_free)

/*
 * A program that writes into the file, as `> perf.data` does, destroys it. After this call the
 * writer notices that, and carries on in a spare copy that it keeps of a file of up to 64 MiB.
 * It also takes a descriptor of its own, so the caller may reopen the file meanwhile.
 */
void writer_guard(struct writer *writer);
/* Looks for that now, as each write does first. Fails if it has happened without a spare copy. */
struct error *writer_check(struct writer *writer);
bool writer_is_overwritten(const struct writer *writer);
/* The descriptor that has the recording: the writer's own, or the spare copy's. */
int writer_content(const struct writer *writer);
/* For a guarded writer: carries on in a file that has all that was written so far. */
void writer_move(struct writer *writer, int fd);

/* Callers append whole records here, in time order. */
byte_vector *writer_buffer(struct writer *writer);
/* Writes the buffer as one round and updates the file's header. After a failure the file keeps the
 * records that fitted. */
struct error *writer_flush(struct writer *writer);
/* Flushes, and adds the feature sections. */
struct error *writer_finish(struct writer *writer);
uint64_t writer_file_size(const struct writer *writer);
