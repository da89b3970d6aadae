#include "record/tasks/task_memory.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>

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

/* "START-END MODES OFFSET MAJOR:MINOR INODE PATH". */
static bool parse_mapping(char *at, struct mapping_record *mapping)
{
    mapping->start = strtoull(at, &at, 16);
    if (strnlen(at, 32) < 2)
        return false;
    mapping->length = strtoull(at + 1, &at, 16) - mapping->start;
    if (strnlen(at, 32) < 6)
        return false;
    mapping->is_code = at[3] == 'x';
    mapping->file_offset = strtoull(at + 5, &at, 16);
    mapping->inode.major = (uint32_t)strtoul(at, &at, 16);
    mapping->inode.minor = (uint32_t)strtoul(at + (*at == ':'), &at, 16);
    mapping->inode.number = strtoull(at, &at, 10);
    at += strspn(at, " ");
    mapping->path = *at && !text_starts(at, "[anon:") ? at : "//anon";
    return true;
}

struct error *task_mappings(int32_t pid, int32_t tid, mapping_taker *take, void *context)
{
    OWNED(free) char *path = xformat("/proc/%d/task/%d/maps", pid, tid);
    OWNED(vector) byte_vector text = {0};
    TRY(file_read(path, &text));
    for (char *rest = (char *)text.items, *line; (line = strsep(&rest, "\n"));) {
        struct mapping_record mapping = {.pid = pid, .tid = tid};
        if (parse_mapping(line, &mapping))
            take(context, &mapping);
    }
    return NULL;
}

static void take_mapping(void *context, struct mapping_record *mapping)
{
    struct code_mappings *mappings = context;
    if (mapping->is_code ? text_equal(mapping->path, "[vsyscall]")
                         : !mappings->has_file_data || !mapping->inode.number)
        return;
    mapping->path = arena_string(&mappings->paths, mapping->path);
    vector_push(&mappings->list, *mapping);
}

void code_mappings_read(struct code_mappings *mappings, int pid, int tid)
{
    error_free(task_mappings(pid, tid, take_mapping, mappings));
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
