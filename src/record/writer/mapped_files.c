#include "record/writer/mapped_files.h"

#include "os/clock.h"
#include "os/host.h"
#include "os/parallel.h"

void mapped_files_init(struct mapped_files *files, struct store *store)
{
    *files = (struct mapped_files){store, .jit_mutex = PTHREAD_MUTEX_INITIALIZER};
    OWNED(elf_file_close) struct elf_file *vdso = NULL;
    if (succeeded(elf_file_from_image("[vdso]", host_vdso(), &vdso)) && vdso)
        files->vdso = vdso->build_id;
}

/* Errs on the late side. 0 if the record has no time. */
static uint64_t wall_time_of(uint64_t time)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    return time && time <= now ? clock_ns(CLOCK_REALTIME) - (now - time) : 0;
}

bool mapped_files_identify(struct mapped_files *files, struct mapping_record *mapping,
                           uint64_t time)
{
    OWNED(free) char *path = path_as_created(mapping->path);
    bool had_build_id = mapping->build_id.size;
    if (!mapping->is_code)
        return false;
    if (mapping_is_anonymous(mapping) || is_jit_dump(mapping->path)) {
        LOCK_SCOPE(&files->jit_mutex);
        jit_files_note(&files->jit_files, mapping);
    } else if (path[0] == '/') {
        struct object_request request = {.path = path,
                                         .build_id = mapping->build_id,
                                         .inode = mapping->inode.number,
                                         .inode_generation = mapping->inode.generation};
        store_pin(files->store, &request,
                  &(struct live_mapping){mapping->pid, mapping->start,
                                         mapping->start + mapping->length, wall_time_of(time)});
        mapping->build_id = request.build_id;
        mapping->inode.generation = request.inode_generation;
    } else if (text_equal(path, "[vdso]") && mapping->start >> 32) {
        mapping->build_id = files->vdso;
    }
    return mapping->build_id.code_id ||
           (!had_build_id &&
            (mapping->build_id.size || mapping->inode.generation >= GENERATION_STEP));
}

void mapped_files_forget(struct mapped_files *files, int32_t pid)
{
    LOCK_SCOPE(&files->jit_mutex);
    jit_files_forget(&files->jit_files, pid);
}

void mapped_files_cleanup(struct mapped_files *files)
{
    jit_files_cleanup(&files->jit_files);
}
