#include "capture/running.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>

enum { KERNEL_THREAD_FLAG = 0x200000, FIELDS_FROM_STATE_TO_FLAGS = 6 };

void running_processes(u32_vector *pids)
{
    OWNED(strings) string_vector names = {0};
    directory_list("/proc", &names);
    uint64_t pid;
    vector_each(name, &names)
        if (text_to_u64(*name, &pid))
            vector_push(pids, (uint32_t)pid);
}

void running_in_cgroup(const char *folder, u32_vector *tids)
{
    OWNED(strings) string_vector folders = {0};
    vector_push(&folders, xstrdup(folder));
    for (size_t i = 0; i < folders.count; i++) {
        OWNED(strings) string_vector names = {0};
        directory_list(folders.items[i], &names);
        vector_each(name, &names) {
            const char *path = vector_push(&folders, xformat("%s/%s", folders.items[i], *name));
            OWNED(vector) byte_vector text = {0};
            if ((!text_equal(*name, "cgroup.threads") && !text_equal(*name, "tasks")) ||
                !succeeded(file_read(path, &text)))
                continue;
            for (char *rest = (char *)text.items, *line; (line = strsep(&rest, "\n")) && *line;)
                vector_push(tids, (uint32_t)strtoul(line, NULL, 10));
        }
    }
}

bool running_thread(int32_t pid, int32_t tid, struct running_thread *thread)
{
    OWNED(free) char *path = xformat("/proc/%d/task/%d/stat", pid, tid);
    OWNED(vector) byte_vector text = {0};
    if (!succeeded(file_read(path, &text)) || !text.count)
        return false;
    /* "TID (COMM) STATE ...", where the name may hold any character. */
    const char *name = strchr((char *)text.items, '('), *rest = strrchr((char *)text.items, ')');
    if (!name || !rest || rest < name || strlen(rest) < 3 || strchr("ZX", rest[2]))
        return false;
    *thread = (struct running_thread){tid, .is_blocked = rest[2] != 'R'};
    snprintf(thread->comm, sizeof(thread->comm), "%.*s", (int)(rest - name - 1), name + 1);
    rest += 2;
    for (int field = 0; field < FIELDS_FROM_STATE_TO_FLAGS && *rest; field++)
        rest = strchrnul(rest + 1, ' ');
    thread->is_of_kernel = strtoul(rest, NULL, 10) & KERNEL_THREAD_FLAG;
    return true;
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
    mapping->path = *at ? at : "//anon";
    return true;
}

struct error *running_mappings(int32_t pid, int32_t tid, mapping_taker *take, void *context)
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
