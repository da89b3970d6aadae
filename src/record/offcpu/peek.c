#include "record/offcpu/peek.h"

#include "base/pack.h"
#include "os/file.h"
#include "record/offcpu/waits.h"
#include "record/tasks/task_memory.h"

/* In the order of struct peeked_registers. x86's vfork keeps its return address in the first. */
#ifdef __x86_64__
#define PEEKED_REGISTERS (1U << PERF_REG_X86_DI | STACK_POINTER_BIT | 1U << PERF_REG_X86_IP)
#else
#define PEEKED_REGISTERS \
    (1U << PERF_REG_ARM64_X0 | STACK_POINTER_BIT | UINT64_C(1) << PERF_REG_ARM64_PC)
#endif

struct peeked_registers {
    uint64_t first_argument, stack_pointer, pc;
};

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

/* The line is "running", or has a system call with its arguments, then the stack pointer and the
 * program counter. */
static bool read_registers(int32_t pid, int32_t tid, struct peeked_registers *registers)
{
    OWNED(free) char *path = xformat("/proc/%d/task/%d/syscall", pid, tid);
    OWNED(free) char *line = file_first_line(path);
    uint64_t *wanted[] = {&registers->pc, &registers->stack_pointer};
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        char *space = line ? strrchr(line, ' ') : NULL;
        if (!space)
            return false;
        *wanted[i] = strtoull(space, NULL, 16);
        *space = '\0';
    }
    registers->first_argument = strtoull(strchrnul(line, ' '), NULL, 16);
    return registers->pc != 0;
}

void peek_thread(const struct event *event, int32_t pid, int32_t tid, byte_vector *out)
{
    peek_at_wait(event, pid, tid, &(uint64_t){0}, out);
}

void peek_at_wait(const struct event *event, int32_t pid, int32_t tid, uint64_t *lowest,
                  byte_vector *out)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    struct peeked_registers registers;
    if (!read_registers(pid, tid, &registers)) {
        if (!*lowest)
            return;
        /* It may be at a deeper site than any that is known yet. */
        uint64_t deeper = *lowest - event->attr.sample_stack_user / 64 * 8, word;
        bool is_mapped = task_read_memory(tid, deeper, &word, sizeof(word));
        registers = (struct peeked_registers){.stack_pointer = is_mapped ? deeper : *lowest};
    } else if (registers.stack_pointer - *lowest > event->attr.sample_stack_user / 2) {
        *lowest = registers.stack_pointer; /* it is lower, or on another stack */
    }
    OWNED(free) void *stack = xmalloc(event->attr.sample_stack_user);
    uint64_t until_copy = MIN(clock_ns(CLOCK_MONOTONIC) - began, INT32_MAX);
    size_t size =
        task_read_memory(tid, registers.stack_pointer, stack, event->attr.sample_stack_user) / 8 *
        8;
    struct wait_sample fields = {event->ids.items[0],       registers.pc, pid,  tid,
                                 clock_ns(CLOCK_MONOTONIC), until_copy,   began};
    size_t begin = record_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    pack_bytes(out, &fields, sizeof(fields));
    pack_u64(out, 0); /* the length of the chain */
    pack_u64(out, PERF_SAMPLE_REGS_ABI_64);
    pack_bytes(out, &registers, sizeof(registers));
    pack_u64(out, size);
    pack_bytes(out, stack, size);
    if (size)
        pack_u64(out, size);
    record_end(out, begin, NULL, NULL);
}
