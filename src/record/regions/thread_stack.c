#include "record/regions/thread_stack.h"

#include "base/text.h"
#include "record/tasks/task_memory.h"

/* This near its control block, a thread's stack is known without reading the mappings. */
enum { NEAR_CONTROL_BLOCK = 1 << 20 };

struct stack_search {
    uint64_t sp, control_block;
    struct range *found;
};

/* The C library puts a new thread's control block at the top of its stack. */
static void take_mapping(void *context, struct mapping_record *mapping)
{
    const struct stack_search *search = context;
    bool has_control_block = search->control_block - mapping->start < mapping->length &&
                             !text_equal(mapping->path, "[heap]");
    if (search->sp - mapping->start < mapping->length &&
        (has_control_block || text_equal(mapping->path, "[stack]")))
        *search->found = (struct range){mapping->start, mapping->start + mapping->length - 1};
}

static bool holds(struct range range, uint64_t address)
{
    return address >= range.first && address <= range.last;
}

bool is_on_own_stack(const struct tracee *tracee, const struct thread_registers *registers,
                     struct range *known)
{
    struct stack_search search = {registers->sp, tracee_control_block(tracee, registers), known};
    if (holds(*known, search.sp) ||
        (tracee->tid != tracee->pid && search.control_block - search.sp < NEAR_CONTROL_BLOCK))
        return true;
    return !succeeded(task_mappings(tracee->pid, tracee->tid, take_mapping, &search)) ||
           holds(*known, search.sp);
}
