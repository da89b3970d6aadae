/* Carries records from a helper process to Sonde. The writer never waits for the reader. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* Starts as RECORD_PIPE_INIT. Each process has a copy, and uses one side. */
struct record_pipe {
    int reader, writer;
    byte_vector records; /* the writer appends to them; the reader has yet to take them */
    size_t sent;
    bool is_urgent; /* set by the writer, for records that must not wait for others */
    uint64_t flushed_at;
};

#define RECORD_PIPE_INIT           \
    {                              \
        .reader = -1, .writer = -1 \
    }

struct error *record_pipe_open(struct record_pipe *pipe);
void record_pipe_cleanup(struct record_pipe *pipe);

/* Call often. It sends what fits, once that is worth waking the reader. */
void record_pipe_flush(struct record_pipe *pipe);
/* Whether the reader is so far behind that samples should be dropped. */
bool record_pipe_is_full(const struct record_pipe *pipe);
/* Waits until the reader has all, or has gone. */
void record_pipe_finish_writing(struct record_pipe *pipe);

/* Appends the whole records that have come. `reader` is -1 once the writer has gone. */
void record_pipe_take(struct record_pipe *pipe, byte_vector *records);
/* Waits until the writer has finished. Records remain to be taken. */
void record_pipe_finish_reading(struct record_pipe *pipe);
