#include "capture/jit_files.h"

#include "base/file.h"
#include "space/jit_code.h"

#include <fcntl.h>

/* The last of the pids that a process has, one in each nested namespace. */
static int32_t innermost_pid(int32_t pid)
{
    OWNED(free) char *path = xformat("/proc/%d/status", pid);
    OWNED(vector) byte_vector status = {0};
    char *line = succeeded(file_read(path, &status)) && status.items
                     ? strstr((char *)status.items, "\nNSpid:")
                     : NULL;
    if (!line)
        return pid;
    *strchrnul(line + 1, '\n') = '\0';
    const char *last = strrchr(line, '\t');
    return last ? (int32_t)strtol(last, NULL, 10) : pid;
}

static int open_if_foreign_tmp(int32_t pid)
{
    OWNED(free) char *path = xformat("/proc/%d/root/tmp", pid);
    struct stat theirs, ours;
    bool is_ours = stat(path, &theirs) == 0 && stat("/tmp", &ours) == 0 &&
                   theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
    return is_ours ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void jit_process_close(struct jit_process *process)
{
    close_cleanup(&process->temporary_folder);
    close_cleanup(&process->dump);
}

void jit_files_note(struct jit_files *files, const struct mapping_record *mapping)
{
    uint32_t *number = map_slot(&files->numbers, (uint32_t)mapping->pid);
    if (!*number) {
        vector_push(&files->processes, {-1, -1, 0, false});
        *number = (uint32_t)files->processes.count;
    }
    struct jit_process *process = &files->processes.items[*number - 1];
    if (!process->is_current) {
        jit_process_close(process);
        *process = (struct jit_process){open_if_foreign_tmp(mapping->pid), -1,
                                        innermost_pid(mapping->pid), true};
    }
    if (is_jit_dump(mapping->path)) {
        OWNED(free) char *path = xformat("/proc/%d/root%s", mapping->pid, mapping->path);
        close_cleanup(&process->dump);
        error_free(file_open_regular(path, &process->dump));
    }
}

void jit_files_forget(struct jit_files *files, int32_t pid)
{
    uint32_t number = map_get(&files->numbers, (uint32_t)pid);
    if (number)
        files->processes.items[number - 1].is_current = false;
}

void jit_files_load(const struct jit_files *files, struct module *module, uint64_t born)
{
    uint32_t number = map_get(&files->numbers, (uint32_t)module->jit_pid);
    struct jit_process process = number ? files->processes.items[number - 1]
                                        : (struct jit_process){-1, -1, module->jit_pid, false};
    OWNED(free)
    char *folder = process.temporary_folder < 0
                       ? xstrdup("/tmp")
                       : xformat("/proc/self/fd/%d", process.temporary_folder);
    OWNED(free) char *map = xformat("%s/perf-%d.map", folder, process.own_pid);
    OWNED(free) char *dump = process.dump < 0 ? NULL : xformat("/proc/self/fd/%d", process.dump);
    jit_code_load(module, map, module->jit_dump_path ? dump ?: module->jit_dump_path : NULL, born);
}

void jit_files_cleanup(struct jit_files *files)
{
    vector_each(process, &files->processes)
        jit_process_close(process);
    vector_free(&files->processes);
    map_cleanup(&files->numbers);
}
