#include "capture/task_files.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>

uint64_t task_status_number(int tid, const char *field, int base)
{
    OWNED(free) char *path = xformat("/proc/%d/status", tid);
    OWNED(free) char *label = xformat("\n%s:", field);
    OWNED(vector) byte_vector status = {0};
    if (!succeeded(file_read(path, &status)))
        return 0;
    const char *found = strstr((const char *)status.items, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

size_t task_read_memory(int tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {.iov_len = size};
    memcpy(&there.iov_base, &address, sizeof(address));
    ssize_t got = process_vm_readv(tid, &here, 1, &there, 1, 0);
    if (got < 0 && errno != EFAULT) { /* some sandboxes forbid that call */
        OWNED(free) char *path = xformat("/proc/%d/mem", tid);
        OWNED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
        got = pread(fd, bytes, size, (off_t)address);
    }
    return got < 0 ? 0 : (size_t)got;
}

/* A number and the separator after it. */
static uint64_t next_number(char **text, int base)
{
    uint64_t number = strtoull(*text, text, base);
    *text += **text != '\0';
    return number;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static bool parse_code_mapping(char *line, struct mapping_record *mapping)
{
    mapping->start = next_number(&line, 16);
    mapping->length = next_number(&line, 16) - mapping->start;
    if (strnlen(line, 4) < 4 || line[2] != 'x')
        return false;
    line += 4;
    mapping->file_offset = next_number(&line, 16);
    mapping->inode.major = (uint32_t)next_number(&line, 16);
    mapping->inode.minor = (uint32_t)next_number(&line, 16);
    mapping->inode.number = next_number(&line, 10);
    line += strspn(line, " ");
    mapping->path = !*line || text_starts(line, "[anon:") ? "//anon" : line;
    return !text_equal(line, "[vsyscall]");
}

void code_mappings_read(struct code_mappings *mappings, int pid, int tid)
{
    OWNED(free) char *path = xformat("/proc/%d/maps", tid);
    mappings->text.count = mappings->list.count = 0;
    if (!succeeded(file_read(path, &mappings->text)))
        return;
    for (char *rest = (char *)mappings->text.items, *line; (line = strsep(&rest, "\n"));) {
        struct mapping_record mapping = {.pid = pid, .tid = tid, .is_code = true};
        if (parse_code_mapping(line, &mapping))
            vector_push(&mappings->list, mapping);
    }
}

void code_mappings_cleanup(struct code_mappings *mappings)
{
    vector_free(&mappings->text);
    vector_free(&mappings->list);
}
