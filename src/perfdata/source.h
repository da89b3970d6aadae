/*
 * Turns a recording's data, mapped or piped, compressed or not, into blocks of whole plain
 * records. It works ahead on its own thread, which takes the page faults and the decompression.
 */
#pragma once

#include "perfdata/records/order.h"

/* Records of one stream. A recording made with --threads has several. */
struct source_part {
    struct bytes data;
    uint64_t file_offset; /* of `data`, for messages */
};

struct source;

/* The parts must be mapped files, and outlive the source. */
struct source *source_from_parts(const struct source_part *parts, size_t count, bool big_endian);
/* `fd` is borrowed, and stands after the pipe header. */
struct source *source_from_pipe(int fd, bool big_endian);
/* Release its blocks first. */
void source_free(struct source *source);

/* The caller releases the block. NULL at the end. */
struct block *source_next(struct source *source);
uint64_t source_bytes_read(const struct source *source);
/* Once at the end: whether every part could be read to its end. */
bool source_is_whole(const struct source *source);
/* Once at the end: what was damaged or skipped. */
void source_add_notes(const struct source *source, string_vector *notes);
/* Once at the end: the limit that ended it early, or NULL. */
struct error *source_take_refusal(struct source *source);
