#include "record/writer/mapped_files.h"

#include "os/clock.h"
#include "symbolize/module.h"

/* Errs on the late side. 0 if the record has no time. */
static uint64_t wall_time_of(uint64_t time)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    return time && time <= now ? clock_ns(CLOCK_REALTIME) - (now - time) : 0;
}

bool mapping_identify(struct record_writer *writer, const struct build_id *vdso,
                      struct mapping_record *mapping, uint64_t time)
{
    OWNED(free) char *path = path_as_created(mapping->path);
    bool had_build_id = mapping->build_id.size;
    if (!mapping->is_code)
        return false;
    if (mapping_is_anonymous(mapping) || is_jit_dump(mapping->path)) {
        record_writer_note_jit(writer, mapping);
    } else if (path[0] == '/') {
        struct object_request request = {.path = path,
                                         .build_id = mapping->build_id,
                                         .inode = mapping->inode.number,
                                         .inode_generation = mapping->inode.generation};
        store_pin(record_writer_store(writer), &request,
                  &(struct live_mapping){mapping->pid, mapping->start,
                                         mapping->start + mapping->length, wall_time_of(time)});
        mapping->build_id = request.build_id;
        mapping->inode.generation = request.inode_generation;
    } else if (text_equal(path, "[vdso]") && mapping->start >> 32) {
        mapping->build_id = *vdso;
    }
    return mapping->build_id.code_id ||
           (!had_build_id &&
            (mapping->build_id.size || mapping->inode.generation >= GENERATION_STEP));
}
