#include "record/writer/jit_files.h"

#include "os/file.h"
#include "symbolize/jit_code.h"

#include <fcntl.h>

static int open_if_foreign_tmp(int32_t pid)
{
    OWNED(free) char *path = xformat("/proc/%d/root/tmp", pid);
    struct stat theirs, ours;
    bool is_ours =
        stat(path, &theirs) == 0 && stat("/tmp", &ours) == 0 && is_same_inode(&theirs, &ours);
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
        vector_push(&files->processes, {-1, -1, 0, false, 0});
        *number = (uint32_t)files->processes.count;
    }
    struct jit_process *process = &files->processes.items[*number - 1];
    if (!process->is_current) {
        jit_process_close(process);
        *process =
            (struct jit_process){open_if_foreign_tmp(mapping->pid), -1, innermost_pid(mapping->pid),
                                 true, birth_of_live(mapping->pid)};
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

uint64_t jit_files_birth(const struct jit_files *files, int32_t pid)
{
    uint32_t number = map_get(&files->numbers, (uint32_t)pid);
    return number ? files->processes.items[number - 1].born : 0;
}

static void load_own(const struct jit_files *files, struct module *module, uint64_t born)
{
    uint32_t number = map_get(&files->numbers, (uint32_t)module->jit->pid);
    struct jit_process process = number ? files->processes.items[number - 1]
                                        : (struct jit_process){-1, -1, module->jit->pid, false, 0};
    OWNED(free)
    char *folder = process.temporary_folder < 0
                       ? xstrdup("/tmp")
                       : xformat("/proc/self/fd/%d", process.temporary_folder);
    OWNED(free) char *map = xformat("%s/perf-%d.map", folder, process.own_pid);
    OWNED(free) char *dump = process.dump < 0 ? NULL : xformat("/proc/self/fd/%d", process.dump);
    jit_code_load(module, map, module->jit->dump_path ? dump ?: module->jit->dump_path : NULL,
                  born);
}

void jit_files_load(const struct jit_files *files, struct module *module, uint64_t born)
{
    load_own(files, module, born);
    /* A child runs code that its ancestors compiled, and they may have no samples themselves. */
    for (struct module *parent = module->jit->parent; parent && jit_code_claim(parent);
         parent = parent->jit->parent) {
        if (jit_is_latest(parent))
            load_own(files, parent,
                     parent->jit->born ? born - (module->jit->born - parent->jit->born)
                                       : jit_files_birth(files, parent->jit->pid));
    }
}

void jit_files_cleanup(struct jit_files *files)
{
    vector_each(process, &files->processes)
        jit_process_close(process);
    vector_free(&files->processes);
    map_cleanup(&files->numbers);
}
