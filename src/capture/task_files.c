#include "capture/task_files.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/running.h"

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

static void take_mapping(void *context, struct mapping_record *mapping)
{
    struct code_mappings *mappings = context;
    if (mapping->is_code ? text_equal(mapping->path, "[vsyscall]")
                         : !mappings->has_file_data || !mapping->inode.number)
        return;
    mapping->path = text_starts(mapping->path, "[anon:")
                        ? "//anon"
                        : arena_string(&mappings->paths, mapping->path);
    vector_push(&mappings->list, *mapping);
}

void code_mappings_read(struct code_mappings *mappings, int pid, int tid)
{
    error_free(running_mappings(pid, tid, take_mapping, mappings));
}

const struct mapping_record *code_mappings_find(const struct code_mappings *mappings,
                                                uint64_t address)
{
    size_t rank = vector_rank(&mappings->list, start, address);
    const struct mapping_record *found = rank ? &mappings->list.items[rank - 1] : NULL;
    return found && address - found->start < found->length ? found : NULL;
}

void code_mappings_cleanup(struct code_mappings *mappings)
{
    arena_cleanup(&mappings->paths);
    vector_free(&mappings->list);
}
