#include "record/samplers/ptrace/record_pipe.h"

#include "os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>

enum { PIPE_SIZE = 1 << 20, FLUSH_BYTES = PIPE_SIZE / 4, MAX_WAITING_BYTES = 64 << 20 };
/* Well within the time that the recorder allows a record for arriving. */
#define FLUSH_INTERVAL (4 * NS_PER_MS)

struct error *record_pipe_open(struct record_pipe *pipe)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return error_errno("cannot prepare to sample");
    pipe->reader = ends[0];
    pipe->writer = ends[1];
    fcntl(pipe->writer, F_SETPIPE_SZ, PIPE_SIZE);
    return NULL;
}

void record_pipe_cleanup(struct record_pipe *pipe)
{
    close_cleanup(&pipe->reader);
    close_cleanup(&pipe->writer);
    vector_free(&pipe->records);
}

/* False if the reader has gone. */
static bool send_some(struct record_pipe *pipe)
{
    ssize_t sent =
        write(pipe->writer, pipe->records.items + pipe->sent, pipe->records.count - pipe->sent);
    bool is_read = sent >= 0 || errno != EPIPE;
    pipe->sent += (size_t)MAX(sent, 0);
    if (pipe->sent >= pipe->records.count / 2) {
        vector_drop_front(&pipe->records, pipe->sent);
        pipe->sent = 0;
    }
    return is_read;
}

void record_pipe_flush(struct record_pipe *pipe)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!pipe->records.count || (!pipe->is_urgent && pipe->records.count < FLUSH_BYTES &&
                                 now < pipe->flushed_at + FLUSH_INTERVAL))
        return;
    send_some(pipe);
    pipe->is_urgent = false;
    pipe->flushed_at = now;
}

bool record_pipe_is_full(const struct record_pipe *pipe)
{
    return pipe->records.count - pipe->sent > MAX_WAITING_BYTES;
}

void record_pipe_finish_writing(struct record_pipe *pipe)
{
    while (pipe->records.count && send_some(pipe) && pipe->records.count)
        poll(&(struct pollfd){pipe->writer, POLLOUT, 0}, 1, -1);
    close_cleanup(&pipe->writer);
}

static void receive(struct record_pipe *pipe)
{
    byte_vector *bytes = &pipe->records;
    if (pipe->reader < 0)
        return;
    ssize_t size = read(pipe->reader, vector_reserve(bytes, PIPE_SIZE) + bytes->count, PIPE_SIZE);
    bytes->count += (size_t)MAX(size, 0);
    if (size == 0)
        close_cleanup(&pipe->reader);
}

void record_pipe_take(struct record_pipe *pipe, byte_vector *records)
{
    receive(pipe);
    size_t whole = 0;
    for (struct perf_event_header header; pipe->records.count - whole >= sizeof(header);
         whole += header.size) {
        memcpy(&header, pipe->records.items + whole, sizeof(header));
        if (header.size > pipe->records.count - whole)
            break;
    }
    vector_append(records, pipe->records.items, whole);
    vector_drop_front(&pipe->records, whole);
}

void record_pipe_finish_reading(struct record_pipe *pipe)
{
    while (pipe->reader >= 0) {
        poll(&(struct pollfd){pipe->reader, POLLIN, 0}, 1, -1);
        receive(pipe);
    }
}
