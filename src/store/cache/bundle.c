#include "store/cache/bundle.h"

#include "base/build_id.h"
#include "base/format/inflate.h"
#include "base/intern.h"
#include "base/limits.h"
#include "base/text.h"
#include "os/file.h"
#include "store/cache/cache.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>

/* Recordings full of stack dumps shrink about 100 times; a bomb shrinks far more. */
static const struct expansion archive_expansion = {256 * MIB, 1000, 64 * GIB};

enum { MAX_MEMBERS = 200000, MAX_NAME_BYTES = 32 << 20 };
enum { MEMBER_ALIGNMENT = 64 << 10, TAR_MAGIC_AT = 257 };

struct extent {
    uint64_t offset, size;
    bool is_set;
};

struct bundle {
    char *path;
    struct intern_table names;
    VECTOR(struct extent) extents; /* by name id */
    struct bytes content;
};

bool bundle_is_likely(const char *path)
{
    OWNED(mapped) struct bytes file = {0};
    if (!succeeded(file_map_path(path, &file)) || file.size < 8)
        return false;
    return is_compressed_file(file) || memcmp(file.data, "BZh", 3) == 0 ||
           (file.size > TAR_MAGIC_AT + 5 && memcmp(file.data + TAR_MAGIC_AT, "ustar", 5) == 0 &&
            memcmp(file.data, "PERF", 4) != 0);
}

char *bundle_object_name(const char *key, const char *role)
{
    return xformat("objects/%s/%s", key, role);
}

/* perf stores PATH/BUILD-ID/ROLE and, before version 4.8, PATH/BUILD-ID. */
static char *canonical_name(const char *name)
{
    OWNED(free) char *directory = path_directory(name);
    const char *leaf = path_base(name), *parent = path_base(directory);
    if (text_starts(name, "sources/"))
        return xstrdup(name);
    if (is_build_id_text(parent))
        return bundle_object_name(parent, text_equal(leaf, "vdso") ? ROLE_BINARY : leaf);
    if (is_build_id_text(leaf))
        return bundle_object_name(leaf, text_equal(parent, "[kernel.kallsyms]") ? ROLE_KALLSYMS
                                                                                : ROLE_BINARY);
    return xstrdup(name);
}

static struct extent *extent_of(struct bundle *bundle, const char *member)
{
    OWNED(free) char *name = canonical_name(member);
    return vector_at(&bundle->extents, intern_string(&bundle->names, name));
}

static struct error *archive_failure(struct archive *archive)
{
    errno = archive_errno(archive);
    if (errno == ENOSPC || errno == EFBIG || errno == EDQUOT)
        return error_errno("cannot unpack it (set TMPDIR to use another folder)");
    return error_new(ERROR_CORRUPT, "cannot read the archive: %s",
                     archive_error_string(archive) ?: "it is damaged");
}

static struct error *unpack(struct bundle *bundle, struct archive *archive, int scratch,
                            uint64_t limit)
{
    uint64_t offset = 0, total = 0, name_bytes = 0;
    struct archive_entry *entry;
    int status;
    for (size_t members = 0; (status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
                             status == ARCHIVE_WARN;
         members++) {
        const char *name = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);
        uint64_t size = (uint64_t)archive_entry_size(entry);
        name_bytes += strlen(name ?: "") + strlen(target ?: "");
        if (name_bytes > MAX_NAME_BYTES)
            return error_new(ERROR_UNSUPPORTED,
                             "its members' names are past their limit of 32 MiB");
        /* Headers count too: one can be as long as a member. */
        total = MAX(total, (uint64_t)archive_filter_bytes(archive, 0));
        if (members == MAX_MEMBERS)
            return error_new(ERROR_UNSUPPORTED, "the archive expands past its limit of %d members",
                             MAX_MEMBERS);
        if (total > limit || size > limit - total)
            return error_new(ERROR_UNSUPPORTED, "the archive expands past its limit of %s",
                             text_of_size(limit).text);
        total += size;
        if (name && target) {
            struct extent linked = *extent_of(bundle, target);
            *extent_of(bundle, name) = linked;
        } else if (name && archive_entry_filetype(entry) == AE_IFREG) {
            if (lseek(scratch, (off_t)offset, SEEK_SET) < 0 ||
                archive_read_data_into_fd(archive, scratch) != ARCHIVE_OK)
                return archive_failure(archive);
            *extent_of(bundle, name) = (struct extent){offset, size, true};
            offset += roundup(size + 1, MEMBER_ALIGNMENT);
        }
    }
    if (status != ARCHIVE_EOF)
        return archive_failure(archive);
    return ftruncate(scratch, (off_t)offset) == 0 ? NULL : error_errno("cannot unpack");
}

struct error *bundle_open(const char *path, struct bundle **result)
{
    OWNED(close) int fd = -1, scratch = -1;
    TRY(file_open_regular(path, &fd));
    TRY(file_open_scratch("member", &scratch));
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    lseek(fd, 0, SEEK_SET);

    OWNED(bundle_close) struct bundle *bundle = xcalloc(1, sizeof(*bundle));
    bundle->path = xstrdup(path);
    struct archive *archive = checked(archive_read_new());
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_format_tar(archive);
    struct error *error =
        archive_read_open_fd(archive, fd, 1 << 20) == ARCHIVE_OK
            ? unpack(bundle, archive, scratch, expansion_limit(archive_expansion, size))
            : error_new(ERROR_UNSUPPORTED, "neither a recording nor an archive; if it is a "
                                           "compressed recording, unpack it first");
    archive_read_free(archive);
    TRY(error_in(path, error ?: file_map(scratch, &bundle->content)));
    *result = TAKE(bundle);
    return NULL;
}

void bundle_close(struct bundle *bundle)
{
    if (!bundle)
        return;
    mapped_cleanup(&bundle->content);
    intern_cleanup(&bundle->names);
    vector_free(&bundle->extents);
    free(bundle->path);
    free(bundle);
}

const char *bundle_path(const struct bundle *bundle)
{
    return bundle->path;
}

struct bytes bundle_member(const struct bundle *bundle, const char *name)
{
    uint32_t id = intern_find(&bundle->names, name, strlen(name));
    if (!id || !bundle->extents.items[id].is_set)
        return (struct bytes){0};
    return (struct bytes){bundle->content.data + bundle->extents.items[id].offset,
                          bundle->extents.items[id].size};
}

struct bytes bundle_object(const struct bundle *bundle, const char *key, const char *role)
{
    OWNED(free) char *name = bundle_object_name(key, role);
    return bundle_member(bundle, name);
}
