#include "os/file.h"

#include "base/limits.h"
#include "base/map.h"
#include "os/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#define MAX_TEXT_FILE_SIZE (512 * MIB)

/* Such files look regular, but reading one may never end, or reach a device. */
static bool is_made_by_kernel(int fd)
{
    static const uint32_t kinds[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC,      DEBUGFS_MAGIC,
                                     TRACEFS_MAGIC,    SECURITYFS_MAGIC, EFIVARFS_MAGIC};
    struct statfs system = {0};
    fstatfs(fd, &system);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

static struct error *must_be_regular(const char *path, int outcome, const struct stat *status)
{
    if (outcome != 0)
        return error_errno("%s", path);
    return S_ISREG(status->st_mode) ? NULL
                                    : error_new(ERROR_UNSUPPORTED, "%s: not a regular file", path);
}

static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

struct error *file_open_regular(const char *path, int *fd)
{
    struct stat status;
    TRY(must_be_regular(path, stat(path, &status), &status));
    /* Whoever owns the folder can swap the file at any time, so the checks are on a handle. */
    OWNED(close) int handle = open(path, O_PATH | O_CLOEXEC);
    TRY(must_be_regular(path, handle < 0 ? -1 : fstat(handle, &status), &status));
    if (is_made_by_kernel(handle))
        return error_new(ERROR_UNSUPPORTED, "%s: one of the kernel's own files", path);
    OWNED(free) char *same_file = xformat("/proc/self/fd/%d", handle);
    *fd = open_to_read(same_file);
    if (*fd < 0 && errno == ENOENT) /* /proc is not mounted */
        *fd = open_to_read(path);
    return *fd < 0 ? error_errno("%s", path) : NULL;
}

struct error *file_map(int fd, struct bytes *content)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_errno("stat");
    size_t size = (size_t)status.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return error_errno("cannot map the file%s",
                           errno == ENOMEM ? ", all of which counts against `ulimit -v`" : "");
    *content = (struct bytes){data, size};
    return NULL;
}

struct error *file_map_path(const char *path, struct bytes *content)
{
    OWNED(close) int fd = -1;
    TRY(file_open_regular(path, &fd));
    return error_in(path, file_map(fd, content));
}

void mapped_cleanup(struct bytes *content)
{
    if (content->data)
        munmap((void *)content->data, content->size);
    *content = (struct bytes){0};
}

void file_release_pages(struct bytes part)
{
    size_t lead = (uintptr_t)part.data % (size_t)getpagesize();
    madvise((void *)(part.data - lead), part.size + lead, MADV_DONTNEED);
}

static struct error *read_to_end(int fd, const char *path, uint64_t limit, byte_vector *content)
{
    enum { STEP = 4096 };
    struct stat status = {0};
    fstat(fd, &status);
    for (size_t room = (size_t)status.st_size + STEP;
         (uint64_t)status.st_size <= limit && content->count <= limit; room = STEP) {
        vector_reserve(content, room);
        prefer_huge_pages(content->items + content->count, room);
        ssize_t got = TEMP_FAILURE_RETRY(
            read(fd, content->items + content->count, content->capacity - content->count));
        if (got < 0)
            return error_errno("%s", path);
        if (got == 0) {
            content->items[content->count] = '\0';
            return NULL;
        }
        content->count += (size_t)got;
    }
    return error_new(ERROR_UNSUPPORTED, "%s: larger than the limit of %" PRIu64 " MiB", path,
                     limit / MIB);
}

struct error *file_read(const char *path, byte_vector *content)
{
    struct stat status;
    TRY(must_be_regular(path, stat(path, &status), &status));
    OWNED(close) int fd = open_to_read(path);
    return fd < 0 ? error_errno("%s", path) : read_to_end(fd, path, MAX_TEXT_FILE_SIZE, content);
}

struct error *file_read_regular(const char *path, uint64_t limit, byte_vector *content)
{
    OWNED(close) int fd = -1;
    TRY(file_open_regular(path, &fd));
    return read_to_end(fd, path, limit, content);
}

char *file_first_line(const char *path)
{
    OWNED(vector) byte_vector content = {0};
    if (!succeeded(file_read(path, &content)) || !content.items)
        return NULL;
    return xstrndup((char *)content.items, strcspn((char *)content.items, "\n"));
}

long file_number(const char *path, long fallback)
{
    OWNED(free) char *line = file_first_line(path);
    return line ? strtol(line, NULL, 0) : fallback;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

bool file_copy(int from, int to)
{
    char buffer[64 << 10];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(from, buffer, sizeof(buffer)))) > 0)
        if (!write_all(to, buffer, (size_t)got))
            return false;
    return got == 0;
}

struct error *file_open_scratch(const char *purpose, int *fd)
{
    OWNED(free) char *ending = xformat(".%.100s", purpose);
    OWNED(free) char *path = xformat("%s/sonde.XXXXXX%s", getenv("TMPDIR") ?: "/var/tmp", ending);
    *fd = mkostemps(path, (int)strlen(ending), O_CLOEXEC);
    if (*fd < 0)
        return error_errno("cannot create %s (set TMPDIR to use another folder)", path);
    unlink(path);
    return NULL;
}

void directory_list(const char *path, string_vector *names)
{
    OWNED(free) struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            vector_push(names, xstrdup(entries[i]->d_name));
        free(entries[i]);
    }
}

uint64_t statx_ns(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

uint64_t file_birth_time(const struct statx *status)
{
    return status->stx_mask & STATX_BTIME ? statx_ns(status->stx_btime) : 0;
}

uint64_t file_stamp(const struct statx *status, uid_t owner)
{
    /* It has to fit a JSON integer. */
    return hash_word(hash_word(hash_word(status->stx_ino) ^ file_birth_time(status)) ^ owner) >> 1;
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

char *path_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
}

char *path_nearest_existing(const char *path)
{
    char *nearest = xstrdup(path);
    while (*nearest && strcmp(nearest, ".") != 0 && access(nearest, F_OK) != 0 &&
           (errno == ENOENT || errno == ENOTDIR))
        replace_string(&nearest, path_directory(nearest));
    if (!*nearest)
        replace_string(&nearest, xstrdup("/"));
    return nearest;
}
