#include "os/content.h"

#include "os/file.h"

#include <libdeflate.h>

struct bytes content_step(struct bytes content, size_t offset, bool is_mapped)
{
    enum { STEP = 4 << 20 };
    if (is_mapped && offset)
        file_release_pages((struct bytes){content.data, offset});
    return (struct bytes){content.data + offset, MIN(STEP, content.size - offset)};
}

uint32_t content_crc32(struct bytes content, bool is_mapped)
{
    uint32_t crc = 0;
    for (size_t done = 0; done < content.size;) {
        struct bytes step = content_step(content, done, is_mapped);
        crc = libdeflate_crc32(crc, step.data, step.size);
        done += step.size;
    }
    return crc;
}

bool file_has_content(int fd, struct bytes content, bool is_mapped)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (size_t)status.st_size != content.size)
        return false;
    /* It is read, not mapped, since its owner may shorten it meanwhile. */
    char buffer[64 << 10];
    for (size_t done = 0; done < content.size;) {
        struct bytes step = content_step(content, done, is_mapped);
        for (size_t end = done + step.size; done < end;) {
            ssize_t got = pread(fd, buffer, MIN(sizeof(buffer), end - done), (off_t)done);
            if (got <= 0 || memcmp(buffer, content.data + done, (size_t)got) != 0)
                return false;
            done += (size_t)got;
        }
    }
    return true;
}
