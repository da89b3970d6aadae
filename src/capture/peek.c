#include "capture/peek.h"

#include "base/file.h"
#include "base/pack.h"
#include "capture/task_memory.h"
#include "capture/waits.h"

/* In both, the stack pointer comes first. */
#ifdef __x86_64__
#define PEEKED_REGISTERS (STACK_POINTER_BIT | 1U << PERF_REG_X86_IP)
#else
#define PEEKED_REGISTERS (STACK_POINTER_BIT | UINT64_C(1) << PERF_REG_ARM64_PC)
#endif

enum { ROOM_FOR_FIELDS = 128 };

struct perf_event_attr peek_attr(uint32_t stack_dump_size)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = WAIT_SAMPLE_TYPE | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .sample_regs_user = PEEKED_REGISTERS,
        .sample_stack_user = MIN(stack_dump_size, RECORD_MAX_SIZE - ROOM_FOR_FIELDS),
    };
}

/* The line is "running", or ends with the stack pointer and the program counter. */
static bool read_registers(int32_t pid, int32_t tid, uint64_t *stack_pointer, uint64_t *pc)
{
    OWNED(free) char *path = xformat("/proc/%d/task/%d/syscall", pid, tid);
    OWNED(free) char *line = file_first_line(path);
    uint64_t *wanted[] = {pc, stack_pointer};
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        char *space = line ? strrchr(line, ' ') : NULL;
        if (!space)
            return false;
        *wanted[i] = strtoull(space, NULL, 16);
        *space = '\0';
    }
    return *pc != 0;
}

void peek_thread(const struct event *event, int32_t pid, int32_t tid, byte_vector *out)
{
    peek_at_wait(event, pid, tid, &(uint64_t){0}, out);
}

void peek_at_wait(const struct event *event, int32_t pid, int32_t tid, uint64_t *lowest,
                  byte_vector *out)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC), stack_pointer, pc;
    if (!read_registers(pid, tid, &stack_pointer, &pc)) {
        if (!*lowest)
            return;
        /* It may be at a deeper site than any that is known yet. */
        stack_pointer = *lowest - event->attr.sample_stack_user / 64 * 8;
        if (!task_read_memory(tid, stack_pointer, &pc, sizeof(pc)))
            stack_pointer = *lowest;
        pc = 0;
    } else if (stack_pointer - *lowest > event->attr.sample_stack_user / 2) {
        *lowest = stack_pointer; /* it is lower, or on another stack */
    }
    OWNED(free) void *stack = xmalloc(event->attr.sample_stack_user);
    uint64_t until_copy = MIN(clock_ns(CLOCK_MONOTONIC) - began, UINT32_MAX);
    size_t size =
        task_read_memory(tid, stack_pointer, stack, event->attr.sample_stack_user) / 8 * 8;
    struct wait_sample fields = {event->ids.items[0],       pc,         pid,  tid,
                                 clock_ns(CLOCK_MONOTONIC), until_copy, began};
    uint64_t chain_and_registers[] = {0, PERF_SAMPLE_REGS_ABI_64, stack_pointer, pc};
    size_t begin = record_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    pack_bytes(out, &fields, sizeof(fields));
    pack_bytes(out, chain_and_registers, sizeof(chain_and_registers));
    pack_u64(out, size);
    pack_bytes(out, stack, size);
    if (size)
        pack_u64(out, size);
    record_end(out, begin, NULL, NULL);
}
