#include "process/locate.h"

static struct location locate(struct machine *machine, const struct thread *thread,
                              uint64_t context, uint64_t address, uint64_t time)
{
    if (context == (uint64_t)PERF_CONTEXT_USER)
        return machine_locate_user(machine, thread->process, address, time);
    if (context == (uint64_t)PERF_CONTEXT_KERNEL)
        return machine_locate_kernel(machine, address);
    return (struct location){machine->modules->unknown, 0}; /* a guest or a hypervisor */
}

struct chain_frame chain_own_frame(struct machine *machine, const struct thread *thread,
                                   const struct sample_record *sample)
{
    unsigned mode = sample_mode(sample);
    bool in_kernel = mode == PERF_RECORD_MISC_KERNEL;
    uint64_t context = in_kernel                                ? PERF_CONTEXT_KERNEL
                       : mode == PERF_RECORD_MISC_USER || !mode ? PERF_CONTEXT_USER
                                                                : PERF_CONTEXT_GUEST;
    return (struct chain_frame){locate(machine, thread, context, sample->ip, sample->time),
                                sample->ip, false, in_kernel};
}

static const struct mapping *file_at(const struct process *process, uint64_t address)
{
    const struct mapping *mapping =
        process->is_in_exec ? NULL : address_space_find(process->space, address);
    return mapping && mapping->module->kind == MODULE_FILE ? mapping : NULL;
}

/*
 * On arm64, Linux 5.10 starts the walk of a context switch in a frame that is gone, and gives a
 * word of data as the first caller.
 */
static bool is_stray(const struct chain_frame *leaf, uint64_t caller)
{
    return leaf->in_kernel && leaf->address >> 48 == 0xffff && caller >> 48 != 0xffff;
}

enum stack_end chain_resolve(struct machine *machine, const struct thread *thread, uint64_t time,
                             struct cursor chain, chain_frames *frames)
{
    frames->count = 0;
    struct chain_frame *frame = vector_reserve(frames, cursor_left(&chain) / 8);
    uint64_t context = PERF_CONTEXT_USER;
    unsigned markers = 1; /* since the last address */
    const struct mapping *file = NULL;
    while (cursor_left(&chain) >= 8) {
        uint64_t word = cursor_u64(&chain);
        if (is_context_marker(word)) {
            cursor_take(&chain, word == CONTEXT_USER_DEFERRED ? 8 : 0);
            context = word;
            markers++;
            continue;
        }
        bool is_caller = !markers && word;
        if (is_caller && frame == frames->items + 1 && is_stray(frames->items, word))
            continue;
        uint64_t address = word - is_caller;
        /* A caller is mostly in the same file as its callee. */
        if (markers || !file || address < file->start || address >= file->end)
            file =
                context == (uint64_t)PERF_CONTEXT_USER ? file_at(thread->process, address) : NULL;
        *frame++ = (struct chain_frame){file ? (struct location){file->module, address + file->bias}
                                             : locate(machine, thread, context, address, time),
                                        word, is_caller, context == (uint64_t)PERF_CONTEXT_KERNEL};
        markers = 0;
    }
    frames->count = (size_t)(frame - frames->items);
    if (context == CONTEXT_USER_DEFERRED)
        return STACK_USER_PART_MISSING;
    if (!frames->count || context != (uint64_t)PERF_CONTEXT_USER)
        return STACK_WHOLE;
    /* The kernel itself may end its part with one marker. */
    if (vector_last(frames)->in_kernel && markers <= STACK_TOO_DEEP)
        return STACK_WHOLE;
    return markers < STACK_END_KINDS ? markers : STACK_UNWIND_FAILED;
}
