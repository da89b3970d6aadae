/* Decides, where there is no build-id, whether what is here now is what was recorded. */
#include "store/identity.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/host.h"
#include "store/internal.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

static bool is_local_host(const struct store *store)
{
    return store->options.hostname && text_equal(store->options.hostname, host_names().nodename);
}

bool store_is_local_kernel(const struct store *store, const struct build_id *kernel)
{
    struct build_id running = host_kernel_build_id();
    if (kernel->size)
        return build_id_equal(kernel, &running);
    const char *release = store->options.kernel_release;
    return is_local_host(store) && release && text_equal(release, host_names().release);
}

struct local_file {
    struct stat status;
    bool is_same_inode, knows_generation;
};

static bool compare_inode(const struct object_request *request, const char *path,
                          struct local_file *local)
{
    OWNED(close) int fd = -1;
    if (!succeeded(file_open_regular(path, &fd)) || fstat(fd, &local->status) != 0)
        return false;
    long generation = 0;
    local->knows_generation =
        (uint32_t)request->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0;
    /* Overlay file systems may set the upper bits of an inode's number. */
    local->is_same_inode =
        (uint32_t)local->status.st_ino == (uint32_t)request->inode &&
        (!local->knows_generation || (uint32_t)generation == (uint32_t)request->inode_generation);
    return true;
}

const char *why_not_recorded_file(const struct store *store, const struct object_request *request,
                                  const char *path)
{
    struct local_file local;
    if (!compare_inode(request, path, &local))
        return "cannot be read";
    bool may_be_local = is_local_host(store) || (!store->options.hostname && request->inode);
    if (!may_be_local && !(local.is_same_inode && local.knows_generation))
        return "may differ from the other machine's, and the recording has no build-id for it";
    if (request->inode && !local.is_same_inode)
        return "was replaced since the recording, or the process had its own in a container";
    if ((request->inode_generation & GENERATION_LOST) == GENERATION_LOST)
        return OVERWRITTEN;
    if (store->options.bundle && !store->options.recorded_until)
        return "may have changed, and the archive has no date or build-id to check it by";
    /* `cp -p` and `mv` keep a file's date, but not the time at which its inode or its link changed.
     */
    struct stat link;
    uint64_t changed_at = MAX(timespec_ns(local.status.st_mtim), timespec_ns(local.status.st_ctim));
    if (lstat(path, &link) == 0)
        changed_at = MAX(changed_at, timespec_ns(link.st_ctim));
    if (store->options.recorded_until && changed_at > store->options.recorded_until)
        return "was changed since the recording";
    return NULL;
}

uint64_t last_written_at(const struct store *store, const struct object_request *request)
{
    struct local_file local;
    if (!store->options.recorded_until || (store->options.hostname && !is_local_host(store)) ||
        !compare_inode(request, request->path, &local) || !local.is_same_inode)
        return 0;
    uint64_t written_at = timespec_ns(local.status.st_mtim);
    return written_at <= store->options.recorded_until ? written_at : 0;
}

/* A loader maps one segment at a time, after reserving room for all with the first. */
static bool can_be_mapped_as(const struct elf_file *file, uint64_t length)
{
    uint64_t page = (uint64_t)getpagesize();
    vector_each(segment, &file->segments) {
        uint64_t start = segment->p_vaddr / page * page;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            (roundup(segment->p_vaddr + segment->p_filesz, page) - start == length ||
             (!segment->p_offset && length > segment->p_filesz)))
            return true;
    }
    return false;
}

enum listed_id judge_listed_id(const struct store *store, const struct object_request *request,
                               uint64_t mapping_length, uint64_t recorded_from)
{
    struct local_file local;
    if (!is_local_host(store) || !compare_inode(request, request->path, &local) ||
        local.is_same_inode)
        return LISTED_ID_SOUND;
    uint64_t put_there = timespec_ns(local.status.st_ctim);
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (put_there > store->options.recorded_until ||
        !succeeded(elf_file_open(request->path, &file)) || !file ||
        !build_id_equal(&file->build_id, &request->build_id))
        return LISTED_ID_SOUND;
    return (recorded_from && put_there > recorded_from) || !can_be_mapped_as(file, mapping_length)
               ? LISTED_ID_WRONG
               : LISTED_ID_UNCERTAIN;
}
