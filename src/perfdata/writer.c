#include "perfdata/writer.h"

#include "base/pack.h"
#include "os/file.h"

#include <fcntl.h>
#include <zstd.h>

/* Small enough that even incompressible input fits one record. */
enum { COMPRESSION_INPUT_BYTES = 60 << 10 };
enum { MAX_SPARE_BYTES = 64 << 20, LEAD_BYTES = 256 };

struct writer {
    int fd;
    bool is_guarded, is_overwritten;
    int spare;        /* -1 without one */
    byte_vector lead; /* what follows the file's header, and never changes */
    const char *path;
    const struct header *header;
    byte_vector buffer, compressed;
    ZSTD_CStream *zstd;
    uint64_t attrs_offset, attrs_size, data_offset, data_size, features_size;
    uint64_t features[FEATURE_COUNT / 64];
};

struct writer *writer_new(int fd, const char *path, const struct header *header)
{
    struct writer *writer = xcalloc(1, sizeof(*writer));
    writer->fd = fd;
    writer->spare = -1;
    writer->path = path;
    writer->header = header;
    if (header->compression_level) {
        writer->zstd = checked(ZSTD_createCStream());
        ZSTD_initCStream(writer->zstd, (int)header->compression_level);
    }
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    ZSTD_freeCStream(writer->zstd);
    if (writer->is_guarded)
        close_cleanup(&writer->fd);
    close_cleanup(&writer->spare);
    vector_free(&writer->lead);
    vector_free(&writer->buffer);
    vector_free(&writer->compressed);
    free(writer);
}

byte_vector *writer_buffer(struct writer *writer)
{
    return &writer->buffer;
}

void writer_guard(struct writer *writer)
{
    writer->is_guarded = true;
    writer->fd = fcntl(writer->fd, F_DUPFD_CLOEXEC, 0);
    error_free(file_open_scratch("spare", &writer->spare));
}

bool writer_is_overwritten(const struct writer *writer)
{
    return writer->is_overwritten;
}

int writer_content(const struct writer *writer)
{
    return writer->is_overwritten ? writer->spare : writer->fd;
}

void writer_move(struct writer *writer, int fd)
{
    dup3(fd, writer->fd, O_CLOEXEC);
    writer->is_overwritten = false;
}

static bool is_as_written(const struct writer *writer)
{
    struct stat status;
    uint8_t lead[LEAD_BYTES];
    return fstat(writer->fd, &status) == 0 &&
           (uint64_t)status.st_size == writer_file_size(writer) &&
           pread(writer->fd, lead, writer->lead.count, FILE_HEADER_SIZE) ==
               (ssize_t)writer->lead.count &&
           memcmp(lead, writer->lead.items, writer->lead.count) == 0;
}

struct error *writer_check(struct writer *writer)
{
    if (!writer->is_guarded || writer->is_overwritten || is_as_written(writer))
        return NULL;
    if (writer->spare < 0)
        return error_new(ERROR_CORRUPT,
                         "another program wrote into %s, which destroyed the recording; choose "
                         "another name with -o",
                         writer->path);
    writer->is_overwritten = true;
    return NULL;
}

static bool write_to(int fd, uint64_t offset, const byte_vector *bytes)
{
    return lseek(fd, (off_t)offset, SEEK_SET) >= 0 && write_all(fd, bytes->items, bytes->count);
}

static struct error *write_at(struct writer *writer, uint64_t offset, const byte_vector *bytes)
{
    bool is_written = write_to(writer_content(writer), offset, bytes);
    if (!writer->is_overwritten && writer->spare >= 0 &&
        (!is_written || offset + bytes->count > MAX_SPARE_BYTES ||
         !write_to(writer->spare, offset, bytes))) {
        close_cleanup(&writer->spare);
        /* The spare copy may have taken the last of the disk. */
        is_written = is_written || write_to(writer->fd, offset, bytes);
    }
    return is_written ? NULL : error_errno("cannot write %s", writer->path);
}

static struct error *write_file_header(struct writer *writer)
{
    uint64_t fields[] = {
        FILE_HEADER_SIZE,
        PERF_ATTR_SIZE_VER7 + 16,
        writer->attrs_offset,
        writer->attrs_size,
        writer->data_offset,
        writer->data_size,
        0,
        0,
    };
    OWNED(vector) byte_vector out = {0};
    pack_bytes(&out, PERF_MAGIC, 8);
    pack_bytes(&out, fields, sizeof(fields));
    pack_bytes(&out, writer->features, sizeof(writer->features));
    return writer_check(writer) ?: write_at(writer, 0, &out);
}

/* The feature sections follow the data, so a file that is never finished needs this copy. */
static void pack_early_features(const struct header *header, byte_vector *out)
{
    pack_bytes(out, EARLY_FEATURES_MAGIC, 8);
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        OWNED(vector) byte_vector content = {0};
        if (!header_write_feature(header, feature, &content))
            continue;
        pack_u64(out, feature);
        pack_u64(out, content.count);
        pack_bytes(out, content.items, content.count);
        pack_bytes(out, (uint8_t[8]){0}, -content.count % 8);
    }
}

static struct error *write_events(struct writer *writer)
{
    OWNED(vector) byte_vector out = {0};
    vector_each(event, &writer->header->events)
        pack_bytes(&out, (*event)->ids.items, 8 * (*event)->ids.count);
    uint64_t attrs_offset = FILE_HEADER_SIZE + out.count, ids_offset = FILE_HEADER_SIZE;
    vector_each(event, &writer->header->events) {
        pack_bytes(&out, &(*event)->attr, PERF_ATTR_SIZE_VER7);
        pack_u64(&out, ids_offset);
        pack_u64(&out, 8 * (*event)->ids.count);
        ids_offset += 8 * (*event)->ids.count;
    }
    writer->attrs_size = FILE_HEADER_SIZE + out.count - attrs_offset;
    pack_early_features(writer->header, &out);
    TRY(write_at(writer, FILE_HEADER_SIZE, &out));
    pack_bytes(&writer->lead, out.items, MIN(out.count, LEAD_BYTES));
    writer->attrs_offset = attrs_offset;
    writer->data_offset = FILE_HEADER_SIZE + out.count;
    return NULL;
}

/* One zstd stream runs through all of the file's compressed records. */
static byte_vector *compress_buffer(struct writer *writer)
{
    byte_vector *out = &writer->compressed;
    out->count = 0;
    for (size_t done = 0; done < writer->buffer.count; done += COMPRESSION_INPUT_BYTES) {
        ZSTD_inBuffer input = {writer->buffer.items + done,
                               MIN(COMPRESSION_INPUT_BYTES, writer->buffer.count - done), 0};
        size_t begin = record_begin(out, RECORD_COMPRESSED, 0);
        vector_reserve(out, RECORD_MAX_SIZE);
        ZSTD_outBuffer output = {out->items, begin + RECORD_MAX_SIZE, out->count};
        /* With room for the result, the only way to fail is to run out of memory. */
        out =
            checked(ZSTD_compressStream2(writer->zstd, &output, &input, ZSTD_e_flush) ? NULL : out);
        out->count = output.pos;
        record_end(out, begin, NULL, NULL);
    }
    return out;
}

/* After a write that failed part of the way, the file ends with the last whole record. */
static struct error *keep_whole_records(struct writer *writer, struct bytes round,
                                        struct error *failure)
{
    uint64_t start = writer->data_offset + writer->data_size;
    off_t end = lseek(writer_content(writer), 0, SEEK_END);
    round.size = end > (off_t)start ? MIN(round.size, (uint64_t)end - start) : 0;
    for (uint64_t size; (size = record_extent(round, false)) && size <= round.size;) {
        writer->data_size += size;
        round = (struct bytes){round.data + size, round.size - size};
    }
    (void)!ftruncate(writer_content(writer), (off_t)(writer->data_offset + writer->data_size));
    if (writer->data_size && succeeded(write_file_header(writer)))
        replace_string(&failure->message,
                       xformat("%s; what came before is kept", failure->message));
    return failure;
}

struct error *writer_flush(struct writer *writer)
{
    TRY(writer->data_offset ? NULL : write_events(writer));
    if (!writer->buffer.count && writer->data_size)
        return writer_check(writer);
    byte_vector *round = writer->zstd ? compress_buffer(writer) : &writer->buffer;
    record_end(round, record_begin(round, RECORD_FINISHED_ROUND, 0), NULL, NULL);
    TRY(writer_check(writer));
    struct error *error = write_at(writer, writer->data_offset + writer->data_size, round);
    struct bytes written = {round->items, round->count};
    writer->buffer.count = 0;
    if (error)
        return keep_whole_records(writer, written, error);
    writer->data_size += written.size;
    return write_file_header(writer);
}

struct error *writer_finish(struct writer *writer)
{
    TRY(writer_flush(writer));
    OWNED(vector) byte_vector contents = {0};
    OWNED(vector) u64_vector sizes = {0};
    uint64_t features[FEATURE_COUNT / 64] = {0};
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        size_t before = contents.count;
        if (header_write_feature(writer->header, feature, &contents)) {
            features[feature / 64] |= UINT64_C(1) << feature % 64;
            vector_push(&sizes, contents.count - before);
        } else {
            contents.count = before;
        }
    }
    OWNED(vector) byte_vector out = {0};
    uint64_t table_offset = writer->data_offset + writer->data_size,
             offset = table_offset + 16 * sizes.count;
    vector_each(size, &sizes) {
        pack_u64(&out, offset);
        pack_u64(&out, *size);
        offset += *size;
    }
    pack_bytes(&out, contents.items, contents.count);
    TRY(writer_check(writer));
    struct error *error = write_at(writer, table_offset, &out);
    if (error)
        return keep_whole_records(writer, (struct bytes){0}, error);
    writer->features_size = out.count;
    memcpy(writer->features, features, sizeof(features));
    return write_file_header(writer);
}

uint64_t writer_file_size(const struct writer *writer)
{
    return writer->data_offset + writer->data_size + writer->features_size;
}
