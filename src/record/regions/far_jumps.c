#include "record/regions/far_jumps.h"

#include "base/text.h"
#include "record/tasks/task_memory.h"

static const struct {
    const char *function;
    const char *asked_for_by[3]; /* other than the function's own name */
} jumps[JUMP_KINDS] = {
    /* A language's personality routine passes it the landing pad that the thread is about to get.
     */
    [JUMP_LANDING_PAD] = {"_Unwind_SetIP", {"__gcc_personality_v0"}},
    [JUMP_LLVM_RESUME] = {"LLVM's unwinder", {NULL}},
    [JUMP_CHECKED_LONGJMP] = {"__longjmp_chk", {NULL}},
    [JUMP_LONGJMP] = {"longjmp", {"_longjmp", "siglongjmp"}},
    [JUMP_SWAPCONTEXT] = {"swapcontext", {NULL}},
    [JUMP_SETCONTEXT] = {"setcontext", {"swapcontext"}}, /* for uc_link */
    [JUMP_FCONTEXT] = {"jump_fcontext", {NULL}},
    [JUMP_ONTOP_FCONTEXT] = {"ontop_fcontext", {NULL}},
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
    return kind >= JUMP_CHECKED_LONGJMP && kind <= JUMP_SETCONTEXT;
}

bool far_jump_switches_fibers(enum far_jump kind)
{
    return kind >= JUMP_SWAPCONTEXT && kind <= JUMP_ONTOP_FCONTEXT;
}

bool far_jump_suspends(enum far_jump kind)
{
    return far_jump_switches_fibers(kind) && kind != JUMP_SETCONTEXT;
}

#define FIND_CODE(from, to, code) \
    ((const uint8_t *)memmem(from, (size_t)((to) - (from)), code, sizeof(code) - 1))

/* The accessors of libgcc's context lie side by side. Its layout is that of GCC 4. */
#define STORE_IP "\x48\x89\xb7\x98\0\0\0"   /* mov %rsi,0x98(%rdi), in _Unwind_SetIP */
#define LOAD_FLAGS "\x48\x8b\x87\xc0\0\0\0" /* mov 0xc0(%rdi),%rax, in _Unwind_GetIPInfo */
#define LOAD_LSDA "\x48\x8b\x87\xa0\0\0\0"  /* mov 0xa0(%rdi),%rax */
enum { ACCESSORS_REACH = 64 };
/* LLVM's unwinder restores the registers in assembly, and first makes room on the new stack. */
#define LLVM_RESUME "\x48\x8b\x47\x38\x48\x83\xe8\x10\x48\x89\x47\x38\x48\x8b\x5f\x20"
enum { LLVM_CONTEXT_PC = 128 };

void far_jumps_find_unwinder(struct bytes code, uint64_t offsets[static JUMP_KINDS])
{
    const uint8_t *start = code.data, *end = start + code.size;
    for (const uint8_t *at = start; (at = FIND_CODE(at, end, STORE_IP)); at++)
        if (FIND_CODE(at - MIN(at - start, ACCESSORS_REACH), at, LOAD_FLAGS) &&
            FIND_CODE(at, at + MIN(end - at, ACCESSORS_REACH), LOAD_LSDA)) {
            offsets[JUMP_LANDING_PAD] = (uint64_t)(at - start);
            return;
        }
    const uint8_t *resume = FIND_CODE(start, end, LLVM_RESUME);
    if (resume)
        offsets[JUMP_LLVM_RESUME] = (uint64_t)(resume - start);
}

/* Where the C library keeps things, in bytes. The guard is in the thread's control block. */
static const struct jump_buffer_layout {
    unsigned word, jmp_buf_pc, ucontext_pc, pointer_guard, guard_rotation;
} x86_64 = {8, 56, 168, 0x30, 17}, x86_32 = {4, 20, 76, 0x18, 9};

static uint64_t word_at(int tid, const struct jump_buffer_layout *layout, uint64_t address)
{
    uint64_t word = 0;
    return task_read_memory(tid, address, &word, layout->word) == layout->word ? word : 0;
}

/* glibc hides the address behind a random number. musl does not, so its top bits are clear. */
static uint64_t jmp_buf_target(int tid, const struct thread_registers *registers,
                               const struct jump_buffer_layout *layout, uint64_t buffer)
{
    uint64_t stored = word_at(tid, layout, buffer + layout->jmp_buf_pc);
    unsigned bits = 8 * layout->word, turn = layout->guard_rotation;
    uint64_t guard = word_at(tid, layout,
                             tracee_control_block(&(struct tracee){.tid = tid}, registers) +
                                 layout->pointer_guard);
    uint64_t plain =
        ((stored >> turn | stored << (bits - turn)) ^ guard) & UINT64_MAX >> (64 - bits);
    return plain >> 47 || !guard ? stored : plain;
}

#define MOVE_SP "\x48\x8d\x64\x24" /* lea N(%rsp),%rsp */
#define SAVE_SP "\x48\x89\xe0"     /* mov %rsp,%rax */

/*
 * A context of Boost's points to saved registers, with the return address above them. How many
 * there are depends on the build, so this adds up the room that the function makes for them.
 */
static uint64_t fcontext_target(int tid, const struct thread_registers *registers)
{
    uint8_t code[128] = {0};
    task_read_memory(tid, registers->ip, code, sizeof(code));
    const uint8_t *end = FIND_CODE(code, code + sizeof(code), SAVE_SP);
    uint64_t size = 0;
    for (const uint8_t *at = code; end && (at = FIND_CODE(at, end, MOVE_SP)); at++)
        size += (uint8_t)-at[sizeof(MOVE_SP) - 1];
    return size ? word_at(tid, &x86_64, registers->arguments[0] + size) : 0;
}

uint64_t far_jump_target(enum far_jump kind, int tid, const struct thread_registers *registers)
{
    const struct jump_buffer_layout *layout = registers->is_32bit ? &x86_32 : &x86_64;
    size_t index = kind == JUMP_THREAD_EXIT                               ? 2
                   : kind == JUMP_LANDING_PAD || kind == JUMP_SWAPCONTEXT ? 1
                                                                          : 0;
    uint64_t argument = registers->is_32bit ? word_at(tid, layout, registers->sp + 4 * (index + 1))
                                            : registers->arguments[index];
    uint64_t target = argument;
    if (kind == JUMP_SWAPCONTEXT || kind == JUMP_SETCONTEXT)
        target = word_at(tid, layout, argument + layout->ucontext_pc);
    else if (kind == JUMP_FCONTEXT || kind == JUMP_ONTOP_FCONTEXT)
        target = fcontext_target(tid, registers);
    else if (kind == JUMP_LLVM_RESUME)
        target = word_at(tid, layout, argument + LLVM_CONTEXT_PC);
    else if (kind != JUMP_LANDING_PAD) /* glibc ends a thread's unwinding with a longjmp */
        target = jmp_buf_target(tid, registers, layout, argument);
    return target >> 47 ? 0 : target;
}
