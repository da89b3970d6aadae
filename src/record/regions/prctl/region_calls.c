#include "record/regions/prctl/region_calls.h"

#include "object/elf/elf_file.h"
#include "record/tasks/task_memory.h"

#include <sonde/region.h>
#include <sys/uio.h>

enum { REQUEST = 1, NAME, NAME_LENGTH, STATE };
/* So many rejected requests follow Sonde's last one. */
enum { CHANCES = 1000 };

bool region_call_is_request(const struct region_call *call)
{
    return (uint32_t)call->arguments[0] == SONDE_REGION_PRCTL;
}

bool region_call_needs_hold(const struct region_call *call)
{
    return region_call_is_request(call) && (call->arguments[NAME] || call->arguments[NAME_LENGTH]);
}

bool region_call_to_mark(const struct region_call *call, bool has_thread_scope,
                         char name[static MAX_REGION_NAME + 1], struct mark_record *mark)
{
    *mark = (struct mark_record){MARK_REGION_END, call->pid, call->tid, .name = ""};
    if (!region_call_is_request(call)) {
        bool is_on = (uint32_t)call->arguments[0] == PR_TASK_PERF_EVENTS_ENABLE;
        mark->kind = has_thread_scope ? (is_on ? MARK_THREAD_ON : MARK_THREAD_OFF)
                                      : (is_on ? MARK_PROCESS_ON : MARK_PROCESS_OFF);
        return true;
    }
    if (call->arguments[REQUEST] != SONDE_REGION_BEGIN)
        return call->arguments[REQUEST] == SONDE_REGION_END;
    size_t length = call->arguments[NAME] ? MIN(call->arguments[NAME_LENGTH], MAX_REGION_NAME) : 0;
    name[length] = '\0';
    mark->kind = MARK_REGION_BEGIN;
    mark->name = task_read_memory(call->tid, call->arguments[NAME], name, length) != length
                     ? "[unreadable]"
                 : *name ? name
                         : "[unnamed]";
    return true;
}

/* False if something else than the header's state is there. */
static bool give_chances(int tid, uint64_t address)
{
    struct sonde_region_state state;
    if (task_read_memory(tid, address, &state, sizeof(state)) != sizeof(state))
        return true;
    if (memcmp(state.tag, SONDE_REGION_TAG, sizeof(SONDE_REGION_TAG)) != 0)
        return false;
    struct iovec here = {&(int){CHANCES}, sizeof(int)}, there = {.iov_len = sizeof(int)};
    address += offsetof(struct sonde_region_state, chances);
    memcpy(&there.iov_base, &address, sizeof(address));
    if (state.chances < CHANCES / 2)
        process_vm_writev(tid, &here, 1, &there, 1, 0);
    return true;
}

bool region_call_encourage(const struct region_call *call)
{
    return give_chances(call->tid, call->arguments[STATE]);
}

static void revive_in_file(void *context, struct mapping_record *mapping)
{
    (void)context;
    OWNED(free) char *path = xformat("/proc/%d/root%s", mapping->pid, mapping->path);
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!mapping->is_code || !mapping->inode.number || !succeeded(elf_file_open(path, &file)))
        return;
    struct elf_section *section = elf_file_section(file, ".data");
    struct bytes data = elf_section_content(file, section);
    uint64_t bias = 0;
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            bias = mapping->start - mapping->file_offset + segment->p_offset - segment->p_vaddr;
    for (const uint8_t *at = data.data;
         data.size && (at = memmem(at, (size_t)(data.data + data.size - at), SONDE_REGION_TAG,
                                   sizeof(SONDE_REGION_TAG)));
         at++)
        give_chances(mapping->pid, bias + section->header.sh_addr + (uint64_t)(at - data.data));
}

void region_calls_revive(int pid)
{
    error_free(task_mappings(pid, pid, revive_in_file, NULL));
}
