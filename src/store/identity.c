/* Decides, where there is no build-id, whether what is here now is what was recorded. */
#include "store/internal.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "store/host.h"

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

const char *why_not_recorded_file(const struct store *store, const struct object_request *request,
                                  const char *path)
{
    OWNED(close) int fd = -1;
    struct stat status;
    if (!succeeded(file_open_regular(path, &fd)) || fstat(fd, &status) != 0)
        return "cannot be read";
    long generation = 0;
    bool knows_generation =
        request->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0;
    /* Overlay file systems may set the upper bits of an inode's number. */
    bool is_same_inode =
        (uint32_t)status.st_ino == (uint32_t)request->inode &&
        (!knows_generation || (uint32_t)generation == (uint32_t)request->inode_generation);
    bool may_be_local = is_local_host(store) || (!store->options.hostname && request->inode);
    if (!may_be_local && !(is_same_inode && knows_generation))
        return "may differ from the other machine's, and the recording has no build-id for it";
    if (request->inode && !is_same_inode)
        return "was replaced since the recording";
    if (store->options.recorded_until &&
        timespec_ns(status.st_mtim) > store->options.recorded_until)
        return "was changed since the recording";
    return NULL;
}
