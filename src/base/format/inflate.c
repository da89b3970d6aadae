#include "base/format/inflate.h"

#include "base/limits.h"
#include "base/text.h"

#include <archive.h>
#include <libdeflate.h>
#include <zstd.h>

/* Debug data shrinks about 5 times, and the kernel's .debug_info is about 0.5 GB. */
static const struct expansion section_expansion = {16 * MIB, 200, 8 * GIB};
static const struct expansion file_expansion = {64 * MIB, 200, GIB};

bool is_within_inflation_limit(uint64_t packed_size, uint64_t size)
{
    return size <= expansion_limit(section_expansion, packed_size);
}

void *inflate_exactly(enum packing packing, struct bytes packed, uint64_t size)
{
    /* The size is the file's claim, so failing to get it means damage, not the end of the run. */
    void *content = NULL;
    if (!packed.size || !size || !is_within_inflation_limit(packed.size, size) ||
        posix_memalign(&content, size > HUGE_PAGE ? HUGE_PAGE : 16, size) != 0)
        return NULL;
    prefer_huge_pages(content, size); /* page faults cost as much as the decoding */
    bool is_whole;
    if (packing == PACKED_ZSTD) {
        is_whole = ZSTD_decompress(content, size, packed.data, packed.size) == size;
    } else {
        struct libdeflate_decompressor *decoder = checked(libdeflate_alloc_decompressor());
        is_whole = libdeflate_zlib_decompress(decoder, packed.data, packed.size, content, size,
                                              NULL) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(decoder);
    }
    if (is_whole)
        return content;
    free(content);
    return NULL;
}

bool is_compressed_file(struct bytes file)
{
    return file.size > 4 &&
           (memcmp(file.data, "\3757zX", 4) == 0 || memcmp(file.data, "\050\265\057\375", 4) == 0 ||
            memcmp(file.data, "\037\213", 2) == 0);
}

struct archive *compressed_stream_new(void)
{
    struct archive *archive = checked(archive_read_new());
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_raw(archive);
    return archive;
}

struct error *inflate_file(struct bytes file, byte_vector *content)
{
    struct archive *archive = compressed_stream_new();
    struct archive_entry *entry;
    la_ssize_t got = -1;
    uint64_t limit = expansion_limit(file_expansion, file.size);
    if (archive_read_open_memory(archive, file.data, file.size) == ARCHIVE_OK &&
        archive_read_next_header(archive, &entry) == ARCHIVE_OK) {
        do {
            vector_reserve(content, 1 << 16);
            got = archive_read_data(archive, content->items + content->count, 1 << 16);
            content->count += (size_t)MAX(got, 0);
        } while (got > 0 && content->count <= limit);
    }
    struct error *error = NULL;
    if (got > 0)
        error = error_new(ERROR_UNSUPPORTED, "it expands past its limit of %s",
                          text_of_size(limit).text);
    else if (got < 0)
        error = error_new(ERROR_CORRUPT, "cannot decompress: %s",
                          archive_error_string(archive) ?: "damaged data");
    archive_read_free(archive);
    return error;
}
