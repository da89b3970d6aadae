#include "capture/far_jumps.h"

#include "base/text.h"
#include "capture/task_memory.h"

static const struct {
    const char *function;
    const char *asked_for_by[3]; /* other than the function's own name */
} jumps[JUMP_KINDS] = {
    /* A language's personality routine passes it the landing pad that the thread is about to get.
     */
    [JUMP_LANDING_PAD] = {"_Unwind_SetIP", {"__gcc_personality_v0"}},
    [JUMP_CHECKED_LONGJMP] = {"__longjmp_chk", {NULL}},
    [JUMP_LONGJMP] = {"longjmp", {"_longjmp", "siglongjmp"}},
    [JUMP_SWAPCONTEXT] = {"swapcontext", {NULL}},
    [JUMP_SETCONTEXT] = {"setcontext", {"swapcontext"}}, /* for uc_link */
    [JUMP_THREAD_EXIT] = {"_Unwind_ForcedUnwind", {"pthread_exit", "pthread_cancel", "thrd_exit"}},
};

enum far_jump far_jump_made_by(const char *symbol)
{
    enum far_jump kind = 0;
    while (kind < JUMP_KINDS && !text_equal(symbol, jumps[kind].function))
        kind++;
    return kind;
}

unsigned far_jumps_asked_for_by(const char *symbol)
{
    unsigned kinds = 0;
    for (enum far_jump kind = 0; kind < JUMP_KINDS; kind++) {
        bool asks = text_equal(symbol, jumps[kind].function);
        for (size_t i = 0; i < ARRAY_SIZE(jumps->asked_for_by) && jumps[kind].asked_for_by[i]; i++)
            asks |= text_equal(symbol, jumps[kind].asked_for_by[i]);
        kinds |= (unsigned)asks << kind;
    }
    return kinds;
}

const char *far_jump_name(enum far_jump kind)
{
    return jumps[kind].function;
}

bool far_jump_is_of_libc(enum far_jump kind)
{
    return kind != JUMP_LANDING_PAD && kind != JUMP_THREAD_EXIT;
}

/* Where the C library keeps things, in bytes. The guard is in the thread's control block. */
static const struct layout {
    unsigned word, jmp_buf_pc, ucontext_pc, pointer_guard, guard_rotation;
} x86_64 = {8, 56, 168, 0x30, 17}, x86_32 = {4, 20, 76, 0x18, 9};

static uint64_t word_at(int tid, const struct layout *layout, uint64_t address)
{
    uint64_t word = 0;
    return task_read_memory(tid, address, &word, layout->word) == layout->word ? word : 0;
}

static uint64_t thread_control_block(const struct thread_registers *registers)
{
#ifdef __x86_64__
    return registers->is_32bit ? registers->all.gs_base : registers->all.fs_base;
#else
    (void)registers;
    return 0;
#endif
}

/* glibc hides the address behind a random number. musl does not, so its top bits are clear. */
static uint64_t jmp_buf_target(int tid, const struct thread_registers *registers,
                               const struct layout *layout, uint64_t buffer)
{
    uint64_t stored = word_at(tid, layout, buffer + layout->jmp_buf_pc);
    unsigned bits = 8 * layout->word, turn = layout->guard_rotation;
    uint64_t guard = word_at(tid, layout, thread_control_block(registers) + layout->pointer_guard);
    uint64_t plain =
        ((stored >> turn | stored << (bits - turn)) ^ guard) & UINT64_MAX >> (64 - bits);
    return plain >> 47 || !guard ? stored : plain;
}

uint64_t far_jump_target(enum far_jump kind, int tid, const struct thread_registers *registers)
{
    const struct layout *layout = registers->is_32bit ? &x86_32 : &x86_64;
    size_t index = kind == JUMP_THREAD_EXIT                               ? 2
                   : kind == JUMP_LANDING_PAD || kind == JUMP_SWAPCONTEXT ? 1
                                                                          : 0;
    uint64_t argument = registers->is_32bit ? word_at(tid, layout, registers->sp + 4 * (index + 1))
                                            : registers->arguments[index];
    uint64_t target = argument;
    if (kind == JUMP_SWAPCONTEXT || kind == JUMP_SETCONTEXT)
        target = word_at(tid, layout, argument + layout->ucontext_pc);
    else if (kind != JUMP_LANDING_PAD) /* glibc ends a thread's unwinding with a longjmp */
        target = jmp_buf_target(tid, registers, layout, argument);
    return target >> 47 ? 0 : target;
}
