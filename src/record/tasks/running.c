#include "record/tasks/running.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <sys/syscall.h>

enum { KERNEL_THREAD_FLAG = 0x200000 };
/* Fields of a stat file, numbered as in proc(5). */
enum { STATE = 3, PARENT, FLAGS = 9, MINOR_FAULTS, MAJOR_FAULTS = 12, START_TIME = 22, CPU = 39 };
enum { USER_TIME = 14, SYSTEM_TIME, REAPED_USER_TIME, REAPED_SYSTEM_TIME, EXIT_CODE = 52 };

struct error *running_check_proc(void)
{
    char own[32] = "";
    if (readlink("/proc/self", own, sizeof(own) - 1) > 0 && strtol(own, NULL, 10) == getpid())
        return NULL;
    return error_new(ERROR_UNSUPPORTED, "/proc is missing or belongs to another PID namespace; "
                                        "mount it, as `unshare --mount-proc` does");
}

static void list_numbers(const char *folder, u32_vector *numbers)
{
    OWNED(strings) string_vector names = {0};
    directory_list(folder, &names);
    uint64_t number;
    vector_each(name, &names)
        if (text_to_u64(*name, &number))
            vector_push(numbers, (uint32_t)number);
}

void running_processes(u32_vector *pids)
{
    list_numbers("/proc", pids);
}

void process_threads(int pid, u32_vector *tids)
{
    OWNED(free) char *folder = xformat("/proc/%d/task", pid);
    list_numbers(folder, tids);
}

bool process_children(int pid, u32_vector *children)
{
    OWNED(vector) u32_vector tids = {0};
    process_threads(pid, &tids);
    vector_each(tid, &tids) {
        OWNED(free) char *path = xformat("/proc/%d/task/%u/children", pid, *tid);
        OWNED(vector) byte_vector text = {0};
        if (!succeeded(file_read(path, &text)))
            return false;
        char *at = (char *)text.items;
        for (unsigned long child; (child = strtoul(at, &at, 10));)
            vector_push(children, (uint32_t)child);
    }
    return true;
}

void process_tree(int pid, const u32_vector *skipped, u32_vector *pids)
{
    size_t next = pids->count;
    vector_push(pids, (uint32_t)pid);
    for (; next < pids->count; next++) {
        OWNED(vector) u32_vector children = {0};
        process_children((int)pids->items[next], &children);
        vector_each(child, &children)
            if (!vector_has(skipped, *child))
                vector_push(pids, *child);
    }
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

/* The field's numbers, as far as there is room. Returns how many it has read. */
static size_t status_numbers(int tid, const char *field, int base, uint64_t *numbers, size_t room)
{
    OWNED(free) char *path = xformat("/proc/%d/status", tid);
    OWNED(free) char *label = xformat("\n%s:", field);
    OWNED(vector) byte_vector status = {0};
    char *at = succeeded(file_read(path, &status)) ? strstr((char *)status.items, label) : NULL;
    size_t count = 0;
    for (at = at ? at + strlen(label) : NULL; at && count < room && *at == '\t';)
        numbers[count++] = strtoull(at, &at, base);
    return count;
}

uint64_t task_status_number(int tid, const char *field, int base)
{
    uint64_t number = 0;
    status_numbers(tid, field, base, &number, 1);
    return number;
}

uint32_t task_effective_id(int tid, const char *field)
{
    uint64_t ids[2] = {0};
    status_numbers(tid, field, 10, ids, ARRAY_SIZE(ids));
    return (uint32_t)ids[1];
}

int32_t task_inner_id(int tid)
{
    enum { MAX_NESTING = 33 };
    uint64_t ids[MAX_NESTING];
    size_t count = status_numbers(tid, "NSpid", 10, ids, ARRAY_SIZE(ids));
    return count ? (int32_t)ids[count - 1] : tid;
}

static uint64_t pid_namespace(int tid)
{
    OWNED(free) char *path = xformat("/proc/%d/ns/pid", tid);
    struct stat handle;
    return stat(path, &handle) == 0 ? handle.st_ino : 0;
}

bool task_shares_ids(int tid, int other)
{
    return pid_namespace(tid) == pid_namespace(other);
}

bool task_awaits_signal(int pid)
{
    OWNED(vector) u32_vector tids = {0};
    process_threads(pid, &tids);
    vector_each(tid, &tids) {
        OWNED(free) char *path = xformat("/proc/%d/task/%u/syscall", pid, *tid);
        if (file_number(path, -1) == SYS_rt_sigtimedwait)
            return true;
    }
    return false;
}

/* "TID (NAME) STATE ...", where the name may hold any character. */
bool task_stat_parse(const char *line, struct task_stat *stat)
{
    const char *name = strchr(line, '('), *at = strrchr(line, ')');
    *stat = (struct task_stat){0};
    if (!name || !at || at < name || !at[1])
        return false;
    memcpy(stat->name, name + 1, MIN(at - name - 1, THREAD_NAME_SIZE - 1));
    stat->state = at[2];
    for (int field = STATE; field <= EXIT_CODE && (at = strchr(at + 1, ' ')); field++) {
        if (field == FLAGS)
            stat->is_of_kernel = strtoull(at, NULL, 10) & KERNEL_THREAD_FLAG;
        else if (field == MINOR_FAULTS || field == MAJOR_FAULTS)
            stat->faults += strtoull(at, NULL, 10);
        else if (field == START_TIME)
            stat->start_time = strtoull(at, NULL, 10);
        else if (field == USER_TIME)
            stat->user_time = strtoull(at, NULL, 10);
        else if (field == SYSTEM_TIME)
            stat->system_time = strtoull(at, NULL, 10);
        else if (field == REAPED_USER_TIME)
            stat->reaped_user_time = strtoull(at, NULL, 10);
        else if (field == REAPED_SYSTEM_TIME)
            stat->reaped_system_time = strtoull(at, NULL, 10);
        else if (field == PARENT)
            stat->parent = (uint32_t)strtoul(at, NULL, 10);
        else if (field == CPU)
            stat->cpu = (uint32_t)strtoul(at, NULL, 10);
        else if (field == EXIT_CODE)
            stat->wait_status = (int)strtol(at, NULL, 10);
    }
    return true;
}

static struct task_stat read_stat(const char *path)
{
    OWNED(vector) byte_vector line = {0};
    struct task_stat stat = {0};
    if (succeeded(file_read(path, &line)))
        task_stat_parse((const char *)line.items, &stat);
    return stat;
}

struct task_stat thread_stat(int tid)
{
    OWNED(free) char *path = xformat("/proc/%d/task/%d/stat", tid, tid);
    return read_stat(path);
}

struct task_stat process_stat(int pid)
{
    OWNED(free) char *path = xformat("/proc/%d/stat", pid);
    return read_stat(path);
}

uint64_t clock_ticks_ns(uint64_t ticks)
{
    return ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}
