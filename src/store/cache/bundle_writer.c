#include "store/cache/bundle_writer.h"

#include "os/content.h"
#include "os/parallel.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>

struct bytes bundle_member_step(const struct bundle_member *member, size_t offset)
{
    return content_step(member->content, offset, member->is_mapped);
}

static bool write_member(struct archive *archive, const struct bundle_member *member)
{
    struct archive_entry *entry = checked(archive_entry_new());
    archive_entry_copy_pathname(entry, member->name);
    archive_entry_set_mode(entry, AE_IFREG | 0600);
    archive_entry_set_size(entry, (la_int64_t)member->content.size);
    bool is_written = archive_write_header(archive, entry) >= ARCHIVE_WARN;
    archive_entry_free(entry);
    for (size_t done = 0; is_written && done < member->content.size;) {
        struct bytes step = bundle_member_step(member, done);
        is_written = archive_write_data(archive, step.data, step.size) == (la_ssize_t)step.size;
        done += step.size;
    }
    return is_written;
}

struct error *bundle_write(int fd, const bundle_members *members, int compression_level)
{
    struct archive *archive = checked(archive_write_new());
    OWNED(free)
    char *options =
        xformat("compression-level=%d,threads=%u", compression_level, parallel_workers());
    archive_write_set_format_gnutar(archive);
    archive_write_add_filter_zstd(archive);
    archive_write_set_options(archive, options);
    archive_write_set_bytes_in_last_block(archive, 1);
    bool is_written = archive_write_open_fd(archive, fd) == ARCHIVE_OK;
    vector_each(member, members)
        is_written = is_written && write_member(archive, member);
    struct error *error = NULL;
    if (!is_written || archive_write_close(archive) != ARCHIVE_OK) {
        errno = archive_errno(archive) > 0 ? archive_errno(archive) : EIO;
        error = error_errno("cannot write the archive");
    }
    archive_write_free(archive);
    return error;
}

void bundle_members_cleanup(bundle_members *members)
{
    vector_each(member, members)
        free(member->name);
    vector_free(members);
}
