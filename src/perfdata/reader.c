#include "perfdata/reader.h"

#include "base/notes.h"
#include "base/pack.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/guards.h"
#include "perfdata/layout.h"

#include <errno.h>
#include <fcntl.h>

enum {
    BATCH_BYTES = 8 << 20,
    BATCH_RECORDS = 8192,
    /* Without round marks all records wait for the end. Past this, their pages are let go. */
    RESIDENT_BYTES = 64 << 20,
    MAX_QUEUE_SIZE = 512 << 20,
};

struct reader {
    struct header header;
    VECTOR(struct bytes) files;
    bool owns_files;
    int stream_fd;
    uint64_t file_time, data_bytes;
    struct source *source;
    bool at_end, has_rounds, is_complete;

    struct record_queue queue;
    uint64_t queue_limit;
    size_t handed_out;
    uint64_t latest_time;     /* of all records so far */
    uint64_t last_round_time; /* the latest time at the last round mark */
    uint64_t safe_time;       /* no record still to come is earlier */
    byte_vector split_record;
    uint64_t orphans;
    string_vector notes;
    struct error *refusal;
};

static void read_tool_record(struct reader *reader, const struct record *record)
{
    if (record->type == RECORD_FINISHED_ROUND && reader->has_rounds) {
        reader->safe_time = reader->last_round_time;
        reader->last_round_time = reader->latest_time;
        return;
    }
    if (record->type == RECORD_SIMPLEPERF_SPLIT) {
        if (reader->split_record.count < MAX_RECORD_WITH_PAYLOAD)
            pack_bytes(&reader->split_record, record->body.at, cursor_left(&record->body));
        return;
    }
    struct record whole = *record;
    if (record->type == RECORD_SIMPLEPERF_SPLIT_END) {
        whole = record_at((struct bytes){reader->split_record.items, reader->split_record.count},
                          false);
        reader->split_record.count = 0;
    }
    OWNED(error_free) struct error *error = header_read_record(&reader->header, &whole);
    if (error && whole.type == RECORD_ATTR && error->kind == ERROR_UNSUPPORTED)
        reader->refusal = reader->refusal ?: TAKE(error);
    else if (error)
        note_add(&reader->notes, "%s", error->message);
}

static void queue_block(struct reader *reader, struct block *block)
{
    bool big_endian = reader->header.big_endian;
    for (struct bytes rest = block->content; rest.size;) {
        uint64_t size = record_extent(rest, big_endian);
        if (size < RECORD_HEADER_SIZE || size > rest.size)
            break; /* the file changed under the mapping */
        struct record record = record_at((struct bytes){rest.data, size}, big_endian);
        rest = (struct bytes){rest.data + size, rest.size - size};
        if (record.type > RECORD_LAST_OF_KERNEL)
            unknown_parts_check_record(&reader->header.unknown_parts, record.type);
        if (record.type >= RECORD_ATTR) {
            read_tool_record(reader, &record);
            continue;
        }
        const struct event *event = header_event_of(&reader->header, &record);
        if (!event) {
            reader->orphans += record.type == PERF_RECORD_SAMPLE;
            continue;
        }
        /* If only samples have times, the order of the file is all that there is. */
        uint64_t time = event->attr.sample_id_all ? record_time(&record, &event->attr) : 0;
        time = time == UINT64_MAX ? 0 : time;
        reader->latest_time = MAX(reader->latest_time, time);
        record_queue_push(&reader->queue, (struct queued_record){time, record.whole.data, block,
                                                                 (uint32_t)size, event->index});
    }
    if (block->is_mapped && reader->queue.bytes > RESIDENT_BYTES)
        file_release_pages(block->content);
    block_release(block);
}

static void finish_reading(struct reader *reader)
{
    reader->at_end = true;
    reader->safe_time = UINT64_MAX;
    reader->is_complete &= source_is_whole(reader->source);
    source_add_notes(reader->source, &reader->notes);
    unknown_parts_add_note(&reader->header.unknown_parts, &reader->notes);
    if (reader->orphans)
        note_add(&reader->notes,
                 "skipped %" PRIu64 " samples that belong to no event in the header",
                 reader->orphans);
}

/* Piped and decompressed records cannot be paged out, so what waits is then taken as complete. */
static bool is_overfull(const struct reader *reader)
{
    const struct record_queue *queue = &reader->queue;
    bool is_mostly_copied = queue->block_bytes >= queue->bytes / 2;
    size_t index_bytes = 2 * queue->records.count * sizeof(struct queued_record);
    return is_mostly_copied && queue->block_bytes + index_bytes > reader->queue_limit;
}

/* Reads until a batch of records is known to be complete, and marks it as taken. */
static void fill_queue(struct reader *reader)
{
    struct record_queue *queue = &reader->queue;
    record_queue_drop_taken(queue);
    reader->handed_out = 0;
    size_t wanted_bytes = queue->bytes + BATCH_BYTES,
           wanted_records = queue->records.count + BATCH_RECORDS;
    uint64_t tried_time = reader->safe_time;
    while (!reader->at_end) {
        struct block *block = source_next(reader->source);
        if (!block) {
            finish_reading(reader);
            break;
        }
        queue_block(reader, block);
        if (is_overfull(reader)) {
            record_queue_take(queue, UINT64_MAX);
            return;
        }
        bool is_enough = queue->bytes >= wanted_bytes || queue->records.count >= wanted_records;
        if (is_enough && (reader->safe_time > tried_time || !reader->latest_time)) {
            tried_time = reader->safe_time;
            if (record_queue_take(queue, tried_time))
                return;
        }
    }
    record_queue_take(queue, reader->safe_time);
}

size_t reader_next(struct reader *reader, const struct queued_record **records)
{
    struct record_queue *queue = &reader->queue;
    if (reader->handed_out == queue->taken)
        fill_queue(reader);
    size_t count = 0;
    for (size_t bytes = 0; reader->handed_out + count < queue->taken && bytes < RESIDENT_BYTES / 2;
         count++)
        bytes += queue->records.items[reader->handed_out + count].size;
    if (reader->handed_out)
        vector_each(file, &reader->files)
            file_release_pages(*file);
    *records = count ? queue->records.items + reader->handed_out : NULL;
    reader->handed_out += count;
    return count;
}

static struct error *start(struct reader *reader, struct source *source)
{
    reader->source = source;
    reader->queue_limit =
        MIN(memory_available() / 4, reader->has_rounds ? MAX_QUEUE_SIZE : UINT64_MAX);
    fill_queue(reader); /* a pipe's header is among its first records */
    if (!reader->header.events.count || reader->refusal)
        return reader_take_refusal(reader)
                   ?: error_new(ERROR_CORRUPT, "the recording ends before it describes any event");
    return NULL;
}

static struct error *start_on_files(struct reader *reader)
{
    struct bytes file = reader->files.items[0];
    bool is_pipe;
    TRY(layout_identify(file, &reader->header.big_endian, &is_pipe));
    OWNED(vector) VECTOR(struct source_part) parts = {0};
    vector_push(&parts,
                {{file.data + PIPE_HEADER_SIZE, file.size - PIPE_HEADER_SIZE}, PIPE_HEADER_SIZE});
    if (!is_pipe)
        TRY(layout_read(file, &reader->header, &parts.items[0], &reader->is_complete,
                        &reader->notes));
    for (size_t i = 1; i < reader->files.count; i++)
        vector_push(&parts, {reader->files.items[i], 0});
    if (reader->header.is_directory && parts.count == 1) {
        reader->is_complete = false;
        note_add(&reader->notes,
                 "this is only the header of a --threads recording; give -i its directory");
    }
    vector_each(part, &parts)
        reader->data_bytes += part->data.size;
    reader->has_rounds = parts.count == 1;
    return start(reader, source_from_parts(parts.items, parts.count, reader->header.big_endian));
}

static struct error *start_on_stream(struct reader *reader)
{
    uint8_t first[PIPE_HEADER_SIZE];
    size_t have = 0;
    for (ssize_t got = 1; got && have < sizeof(first); have += (size_t)got) {
        got = TEMP_FAILURE_RETRY(read(reader->stream_fd, first + have, sizeof(first) - have));
        if (got < 0)
            return error_errno("cannot read");
    }
    bool is_pipe;
    TRY(layout_identify((struct bytes){first, have}, &reader->header.big_endian, &is_pipe));
    if (is_pipe) {
        reader->has_rounds = true;
        return start(reader, source_from_pipe(reader->stream_fd, reader->header.big_endian));
    }
    /* An ordinary file has its build-ids at the end, so it has to be stored first. */
    OWNED(close) int copy = -1;
    TRY(file_open_scratch("input", &copy));
    if (!write_all(copy, first, have) || !file_copy(reader->stream_fd, copy))
        return error_errno("cannot store the input in a temporary file");
    TRY(file_map(copy, vector_at(&reader->files, 0)));
    return start_on_files(reader);
}

static struct error *map_directory(struct reader *reader, const char *path)
{
    for (int part = -1;; part++) {
        OWNED(free)
        char *name = part < 0 ? xformat("%s/data", path) : xformat("%s/data.%d", path, part);
        if (access(name, F_OK) != 0 && errno == ENOENT)
            return part >= 0
                       ? NULL
                       : error_new(ERROR_UNSUPPORTED,
                                   "%s: a directory, and not one from `perf record --threads`",
                                   path);
        TRY(file_map_path(name, vector_at(&reader->files, reader->files.count)));
    }
}

static struct reader *reader_new(void)
{
    struct reader *reader = xcalloc(1, sizeof(*reader));
    reader->stream_fd = -1;
    reader->is_complete = true;
    return reader;
}

struct error *reader_open(const char *path, struct reader **result)
{
    OWNED(reader_free) struct reader *reader = reader_new();
    reader->owns_files = true;
    bool is_stdin = text_equal(path, "-");
    const char *name = is_stdin ? "standard input" : path;
    if (is_stdin && isatty(STDIN_FILENO))
        return error_new(ERROR_USAGE, "-i - needs a recording on standard input, not a terminal");
    reader->stream_fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (reader->stream_fd < 0 || fstat(reader->stream_fd, &status) != 0)
        return error_errno("%s", name);
    if (S_ISDIR(status.st_mode))
        TRY(map_directory(reader, path));
    else if (S_ISREG(status.st_mode))
        TRY(error_in(name, file_map(reader->stream_fd, vector_at(&reader->files, 0))));
    reader->file_time = reader->files.count ? timespec_ns(status.st_mtim) : 0;
    TRY(error_in(name, reader->files.count ? start_on_files(reader) : start_on_stream(reader)));
    *result = TAKE(reader);
    return NULL;
}

struct error *reader_open_mapped(const char *name, const struct bytes *files, size_t count,
                                 struct reader **result)
{
    OWNED(reader_free) struct reader *reader = reader_new();
    vector_append(&reader->files, files, count);
    TRY(error_in(name, start_on_files(reader)));
    *result = TAKE(reader);
    return NULL;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    record_queue_cleanup(&reader->queue);
    source_free(reader->source);
    if (reader->owns_files)
        vector_each(file, &reader->files)
            mapped_cleanup(file);
    vector_free(&reader->files);
    close_cleanup(&reader->stream_fd);
    header_cleanup(&reader->header);
    vector_free(&reader->split_record);
    strings_cleanup(&reader->notes);
    error_free(reader->refusal);
    free(reader);
}

struct header *reader_header(struct reader *reader)
{
    return &reader->header;
}

size_t reader_files(const struct reader *reader, const struct bytes **files)
{
    *files = reader->files.items;
    return reader->files.count;
}

uint64_t reader_file_time(const struct reader *reader)
{
    return reader->file_time;
}

void reader_progress(const struct reader *reader, uint64_t *done, uint64_t *total)
{
    *done = source_bytes_read(reader->source);
    *total = reader->data_bytes;
}

bool reader_is_whole(const struct reader *reader)
{
    return reader->is_complete;
}

const string_vector *reader_notes(const struct reader *reader)
{
    return &reader->notes;
}

struct error *reader_take_refusal(struct reader *reader)
{
    return TAKE(reader->refusal) ?: reader->at_end ? source_take_refusal(reader->source) : NULL;
}
