#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

struct error *file_open_regular(const char *path, int *fd)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_errno("%s", path);
    if (!S_ISREG(status.st_mode))
        return error_new(ERROR_UNSUPPORTED, "%s: not a regular file", path);
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
        return error_errno("cannot map the file");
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

struct error *file_read(const char *path, byte_vector *content)
{
    OWNED(close) int fd = -1;
    TRY(file_open_regular(path, &fd));
    for (;;) {
        vector_reserve(content, 4096);
        ssize_t got = read(fd, content->items + content->count, content->capacity - content->count);
        if (got < 0 && errno != EINTR)
            return error_errno("%s", path);
        if (got == 0)
            break;
        content->count += (size_t)MAX(got, 0);
    }
    content->items[content->count] = '\0';
    return NULL;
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

struct error *file_open_scratch(int *fd)
{
    OWNED(free) char *path = xformat("%s/sonde.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    *fd = mkostemp(path, O_CLOEXEC);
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

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
}
