#include "process/locate.h"

void frame_locate(struct machine *machine, const struct thread *thread, uint64_t time,
                  struct frame *frame)
{
    uint64_t address = frame->address - frame->is_caller;
    if (frame_in_user_space(frame)) {
        frame->location = machine_locate_user(machine, thread->process, address, time);
        frame->kind = module_is_jit(frame->location.module) ? FRAME_JIT : FRAME_NATIVE;
    } else if (frame_in_kernel(frame)) {
        frame->location = machine_locate_kernel(machine, address);
    } else {
        frame->location = (struct location){machine->modules->unknown, 0};
    }
}

static const struct mapping *file_at(const struct process *process, uint64_t address)
{
    const struct mapping *mapping =
        process->is_in_exec ? NULL : address_space_find(process->space, address);
    return mapping && module_is_file(mapping->module) ? mapping : NULL;
}

void stack_locate(struct machine *machine, const struct thread *thread, uint64_t time,
                  struct stack *stack)
{
    const struct mapping *file = NULL;
    struct frame *frames = stack->frames.items;
    for (size_t i = 0, count = stack->frames.count; i < count; i++) {
        uint64_t address = frames[i].address - frames[i].is_caller;
        bool is_native = frames[i].kind == FRAME_NATIVE;
        /* A caller is mostly in the same file as its callee. */
        if (is_native && (!file || address < file->start || address >= file->end))
            file = file_at(thread->process, address);
        if (is_native && file)
            frames[i].location = (struct location){file->module, address + file->bias};
        else
            frame_locate(machine, thread, time, &frames[i]);
    }
}
