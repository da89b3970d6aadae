#include "perfdata/source.h"

#include "base/limits.h"
#include "base/notes.h"
#include "base/pack.h"
#include "base/text.h"
#include "os/channel.h"
#include "os/file.h"
#include "os/parallel.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <zstd.h>

enum {
    BLOCK_BYTES = 2 << 20,
    SMALLEST_MAPPED_BLOCK = 64 << 10,
    READ_AHEAD_BYTES = 8 << 20,
    PIPE_POLL_MS = 100,
};

/* A loop's stack dumps hardly differ, and shrink up to 2,000 times. */
static const struct expansion record_expansion = {128 * MIB, 4000, UINT64_MAX};

enum origin { FROM_MAPPING, FROM_PIPE, FROM_ZSTD };

struct source {
    VECTOR(struct source_part) parts;
    int pipe_fd;
    bool big_endian;
    pthread_t thread;
    struct channel blocks;
    struct channel spent; /* to give pages back takes time, which the reader has least of */
    atomic_uint_least64_t bytes_read;

    /* The thread's own, until it closes the channel. */
    byte_vector copied;   /* whole records for the next block */
    byte_vector inflated; /* ends with the start of a record that the next chunk completes */
    ZSTD_DStream *zstd;
    uint64_t offset; /* in the file, of the record in hand */
    uint64_t to_skip, aux_bytes;
    uint64_t packed_bytes, inflated_bytes;
    bool part_failed, any_part_failed, stopped;
    struct error *refusal;
    string_vector notes;
};

static void send_block(struct source *source, struct block *block)
{
    source->stopped |= !channel_wait_for_room(&source->blocks);
    channel_send(&source->blocks, block, block->content.size);
    while (channel_is_full(&source->spent))
        block_free(channel_receive(&source->spent));
}

static void send_copied(struct source *source)
{
    if (source->copied.count)
        send_block(source, block_from_vector(&source->copied));
}

static void emit(struct source *source, const uint8_t *from, const uint8_t *to, enum origin origin)
{
    size_t size = (size_t)(to - from);
    if (origin == FROM_MAPPING && size >= SMALLEST_MAPPED_BLOCK) {
        send_copied(source);
        send_block(source, block_from_mapping((struct bytes){from, size}, &source->spent));
        return;
    }
    pack_bytes(&source->copied, from, size);
    if (source->copied.count >= BLOCK_BYTES)
        send_copied(source);
}

static void fail_part(struct source *source, const char *fault)
{
    note_add(&source->notes, "the recording %s at byte %" PRIu64 "; the records before it are used",
             fault, source->offset);
    source->part_failed = source->any_part_failed = true;
}

static size_t scan(struct source *source, struct bytes data, enum origin origin);

static void inflate_record(struct source *source, struct record record)
{
    uint64_t size =
        record.type == RECORD_COMPRESSED2 ? cursor_u64(&record.body) : cursor_left(&record.body);
    struct bytes chunk = cursor_bytes(&record.body, size);
    source->zstd = source->zstd ?: checked(ZSTD_createDStream());
    ZSTD_inBuffer in = {chunk.data, chunk.size, 0};
    byte_vector *inflated = &source->inflated;
    for (bool more = true; more && !source->part_failed && !source->stopped;) {
        vector_reserve(inflated, ZSTD_DStreamOutSize());
        ZSTD_outBuffer out = {inflated->items, inflated->capacity, inflated->count};
        if (record.body.failed || ZSTD_isError(ZSTD_decompressStream(source->zstd, &out, &in))) {
            fail_part(source, "has damaged compressed data");
            return;
        }
        more = in.pos < in.size || out.pos == out.size;
        source->inflated_bytes += out.pos - inflated->count;
        if (source->inflated_bytes >
            expansion_limit(record_expansion, source->packed_bytes + in.pos)) {
            source->refusal =
                error_new(ERROR_UNSUPPORTED,
                          "the recording's compressed data expands past its limit: %s gave %s",
                          text_of_size(source->packed_bytes + in.pos).text,
                          text_of_size(source->inflated_bytes).text);
            source->stopped = true;
        }
        inflated->count = out.pos;
        vector_drop_front(inflated,
                          scan(source, (struct bytes){inflated->items, out.pos}, FROM_ZSTD));
    }
    source->packed_bytes += record.whole.size;
}

/* Passes on the whole records that start `data`, and returns their size. */
static size_t scan(struct source *source, struct bytes data, enum origin origin)
{
    struct cursor cursor = cursor_over(data, source->big_endian);
    const uint8_t *start = cursor.at, *run = cursor.at;
    while (!source->part_failed && !source->stopped) {
        struct bytes rest = {cursor.at, cursor_left(&cursor)};
        uint64_t extent = record_extent(rest, source->big_endian);
        if (!extent)
            break;
        uint32_t type = record_at(rest, source->big_endian).type;
        bool is_compressed = type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2;
        bool is_aux = type == RECORD_AUXTRACE && origin != FROM_ZSTD;
        if (extent < RECORD_HEADER_SIZE || !type || (is_compressed && origin == FROM_ZSTD))
            fail_part(source, "is damaged");
        else if (extent > MAX_RECORD_WITH_PAYLOAD && !is_aux)
            fail_part(source, "has a record past the limit of 64 MiB");
        if (source->part_failed)
            break;
        if (extent > rest.size && !(is_aux && origin == FROM_PIPE))
            break;
        rest.size = MIN(extent, rest.size);
        if (is_aux || is_compressed || cursor.at - run >= BLOCK_BYTES) {
            emit(source, run, cursor.at, origin);
            run = cursor.at + (is_aux || is_compressed ? rest.size : 0);
        }
        if (is_compressed)
            inflate_record(source, record_at(rest, source->big_endian));
        if (is_aux) {
            source->aux_bytes += extent;
            source->to_skip = extent - rest.size;
        }
        cursor_take(&cursor, rest.size);
        source->offset += origin == FROM_ZSTD ? 0 : extent;
    }
    emit(source, run, cursor.at, origin);
    return (size_t)(cursor.at - start);
}

static void end_part(struct source *source, size_t unused_bytes)
{
    if (!source->part_failed && (unused_bytes || source->inflated.count || source->to_skip))
        fail_part(source, "is cut short, or ends in text that is not a record,");
    source->part_failed = false;
    source->inflated.count = 0;
    if (source->zstd)
        ZSTD_initDStream(source->zstd);
}

static void read_part(struct source *source, const struct source_part *part)
{
    source->offset = part->file_offset;
    size_t done = 0;
    /* In steps, so that progress shows and compressed pages can go. */
    for (size_t window = BLOCK_BYTES;
         done < part->data.size && !source->part_failed && !source->stopped;) {
        struct bytes step = {part->data.data + done, MIN(window, part->data.size - done)};
        size_t used = scan(source, step, FROM_MAPPING);
        if (!used && step.size == part->data.size - done)
            break;
        if (source->zstd)
            file_release_pages((struct bytes){step.data, used});
        window = used ? BLOCK_BYTES : 2 * window;
        done += used;
        source->bytes_read += used;
    }
    end_part(source, part->data.size - done);
}

/* Waits in steps, so that a reader who gives up is not held by a silent writer. */
static ssize_t read_some(struct source *source, uint8_t *buffer, size_t size)
{
    struct pollfd wanted = {source->pipe_fd, POLLIN, 0};
    while (poll(&wanted, 1, PIPE_POLL_MS) == 0) {
        source->stopped |= !channel_wait_for_room(&source->blocks);
        if (source->stopped)
            return 0;
    }
    return TEMP_FAILURE_RETRY(read(source->pipe_fd, buffer, size));
}

static void read_pipe(struct source *source)
{
    OWNED(vector) byte_vector pending = {0};
    source->offset = PIPE_HEADER_SIZE;
    while (!source->part_failed && !source->stopped) {
        vector_reserve(&pending, BLOCK_BYTES / 8);
        ssize_t got =
            read_some(source, pending.items + pending.count, pending.capacity - pending.count);
        if (got < 0)
            fail_part(source, "cannot be read");
        if (got <= 0)
            break;
        pending.count += (size_t)got;
        source->bytes_read += (size_t)got;
        size_t skipped = MIN(source->to_skip, pending.count);
        source->to_skip -= skipped;
        vector_drop_front(&pending, skipped);
        vector_drop_front(&pending,
                          scan(source, (struct bytes){pending.items, pending.count}, FROM_PIPE));
    }
    end_part(source, pending.count);
}

static void *read_ahead(void *argument)
{
    struct source *source = argument;
    if (source->pipe_fd >= 0)
        read_pipe(source);
    vector_each(part, &source->parts)
        read_part(source, part);
    send_copied(source);
    if (source->aux_bytes)
        note_add(&source->notes,
                 "skipped %s of AUX data (Intel PT, SPE or ETM); `perf inject --itrace` turns it "
                 "into samples",
                 text_of_size(source->aux_bytes).text);
    channel_close(&source->blocks);
    for (struct block *block; (block = channel_receive(&source->spent));)
        block_free(block);
    return NULL;
}

static struct source *source_start(const struct source_part *parts, size_t count, int pipe_fd,
                                   bool big_endian)
{
    struct source *source = xcalloc(1, sizeof(*source));
    vector_append(&source->parts, parts, count);
    source->pipe_fd = pipe_fd;
    source->big_endian = big_endian;
    channel_init(&source->blocks, READ_AHEAD_BYTES);
    channel_init(&source->spent, 1);
    source->thread = thread_start(read_ahead, source);
    return source;
}

struct source *source_from_parts(const struct source_part *parts, size_t count, bool big_endian)
{
    return source_start(parts, count, -1, big_endian);
}

struct source *source_from_pipe(int fd, bool big_endian)
{
    return source_start(&(struct source_part){0}, 0, fd, big_endian);
}

void source_free(struct source *source)
{
    if (!source)
        return;
    channel_close(&source->blocks);
    channel_close(&source->spent);
    pthread_join(source->thread, NULL);
    for (struct block *block; (block = channel_receive(&source->blocks));)
        block_free(block);
    channel_cleanup(&source->blocks);
    channel_cleanup(&source->spent);
    ZSTD_freeDStream(source->zstd);
    vector_free(&source->parts);
    vector_free(&source->copied);
    vector_free(&source->inflated);
    strings_cleanup(&source->notes);
    error_free(source->refusal);
    free(source);
}

struct block *source_next(struct source *source)
{
    return channel_receive(&source->blocks);
}

uint64_t source_bytes_read(const struct source *source)
{
    return source->bytes_read;
}

bool source_is_whole(const struct source *source)
{
    return !source->any_part_failed;
}

void source_add_notes(const struct source *source, string_vector *notes)
{
    vector_each(note, &source->notes)
        note_add(notes, "%s", *note);
}

struct error *source_take_refusal(struct source *source)
{
    return TAKE(source->refusal);
}
