#include "record/offcpu/peek.h"

#include "os/clock.h"
#include "os/file.h"
#include "record/offcpu/wait_sites.h"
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
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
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
    struct peek_times times = {.began = clock_ns(CLOCK_MONOTONIC)};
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
    times.copy_began = clock_ns(CLOCK_MONOTONIC);
    size_t size =
        task_read_memory(tid, registers.stack_pointer, stack, event->attr.sample_stack_user) / 8 *
        8;
    struct sample_record sample = {
        .event = event,
        .ip = registers.pc,
        .time = clock_ns(CLOCK_MONOTONIC),
        .pid = pid,
        .tid = tid,
        .misc = PERF_RECORD_MISC_USER,
        .raw = {(const uint8_t *)&times, sizeof(times)},
        .registers_abi = PERF_SAMPLE_REGS_ABI_64,
        .registers =
            cursor_over((struct bytes){(const uint8_t *)&registers, sizeof(registers)}, false),
        .stack = {stack, size},
    };
    sample_encode(out, &sample, &(struct stack){0});
}

struct peek_times peek_times_of(const struct sample_record *peek)
{
    struct peek_times times;
    memcpy(&times, peek->raw.data, sizeof(times));
    return times;
}
