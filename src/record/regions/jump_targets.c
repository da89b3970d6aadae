/* The part of far_jumps.h that depends on the processor and on each library's own layout. */
#include "record/regions/far_jumps.h"

#include "object/disasm/effect.h"
#include "os/file.h"
#include "record/tasks/task_memory.h"

#define FIND_CODE(from, to, code) \
    ((const uint8_t *)memmem(from, (size_t)((to) - (from)), code, sizeof(code) - 1))

/*
 * The accessors of libgcc's context lie side by side. Its layout is that of GCC 4. LLVM's unwinder
 * restores the registers in assembly.
 */
enum { ACCESSORS_REACH = 64, LLVM_REACH = 256 };
#ifdef __aarch64__
#define STORE_IP "\x01\x8c\x01\xf9"  /* str x1, [x0, #792], in _Unwind_SetIP */
#define LOAD_FLAGS "\xa0\x41\xf9"    /* ldr xN, [x0, #832], in _Unwind_GetIPInfo */
#define LOAD_LSDA "\x00\x90\x41\xf9" /* ldr x0, [x0, #800] */
/* ldp x2, x3, [x0, #16], and so on up to x9. Its context ends with sp and pc. */
#define LLVM_RESUME "\x02\x0c\x41\xa9\x04\x14\x42\xa9\x06\x1c\x43\xa9\x08\x24\x44\xa9"
#define LLVM_LOAD_PC "\x1e\x80\x40\xf9" /* ldr x30, [x0, #256] */
enum { LLVM_CONTEXT_PC = 256 };
#else
#define STORE_IP "\x48\x89\xb7\x98\0\0\0"   /* mov %rsi,0x98(%rdi), in _Unwind_SetIP */
#define LOAD_FLAGS "\x48\x8b\x87\xc0\0\0\0" /* mov 0xc0(%rdi),%rax, in _Unwind_GetIPInfo */
#define LOAD_LSDA "\x48\x8b\x87\xa0\0\0\0"  /* mov 0xa0(%rdi),%rax */
/* It first makes room on the new stack. */
#define LLVM_RESUME "\x48\x8b\x47\x38\x48\x83\xe8\x10\x48\x89\x47\x38\x48\x8b\x5f\x20"
#define LLVM_LOAD_PC LLVM_RESUME /* that much is telling enough */
enum { LLVM_CONTEXT_PC = 128 };
#endif

void far_jumps_find_unwinder(struct bytes code, uint64_t offsets[static JUMP_KINDS])
{
    const uint8_t *start = code.data, *end = start + code.size;
    for (const uint8_t *at = start; (at = FIND_CODE(at, end, STORE_IP)); at++)
        if (FIND_CODE(at - MIN(at - start, ACCESSORS_REACH), at, LOAD_FLAGS) &&
            FIND_CODE(at, at + MIN(end - at, ACCESSORS_REACH), LOAD_LSDA)) {
            offsets[JUMP_LANDING_PAD] = (uint64_t)(at - start);
            return;
        }
    for (const uint8_t *at = start; (at = FIND_CODE(at, end, LLVM_RESUME)); at++)
        if (FIND_CODE(at, at + MIN((size_t)(end - at), LLVM_REACH), LLVM_LOAD_PC)) {
            offsets[JUMP_LLVM_RESUME] = (uint64_t)(at - start);
            return;
        }
}

static uint64_t word_at(const struct tracee *tracee, size_t size, uint64_t address)
{
    uint64_t word = 0;
    return task_read_memory(tracee->tid, address, &word, size) == size ? word : 0;
}

#ifdef __aarch64__

enum { ADDRESS_BITS = 52 };

static uint64_t ucontext_target(const struct tracee *tracee,
                                const struct thread_registers *registers, uint64_t context)
{
    enum { UCONTEXT_PC = 440 };
    return word_at(tracee, word_size(registers->is_32bit), context + UCONTEXT_PC);
}

/* glibc takes it from the second half of the random bytes that the kernel gives a new program. */
static uint64_t pointer_guard(const struct tracee *tracee)
{
    OWNED(free) char *path = xformat("/proc/%d/auxv", tracee->tid);
    OWNED(vector) byte_vector entries = {0};
    if (!succeeded(file_read(path, &entries)))
        return 0;
    for (struct cursor rest = cursor_over((struct bytes){entries.items, entries.count}, false);
         cursor_left(&rest);) {
        uint64_t type = cursor_u64(&rest), value = cursor_u64(&rest);
        if (type == AT_RANDOM)
            return word_at(tracee, sizeof(value), value + sizeof(value));
    }
    return 0;
}

static bool follows_call(const struct tracee *tracee, uint64_t address)
{
    uint32_t before = (uint32_t)word_at(tracee, 4, address - 4);
    return address % 4 == 0 && arm64_effect(before, address - 4).flow == FLOW_CALL;
}

/* glibc hides the address behind a random number, and musl does not. Either way it is that of the
 * instruction after the call of setjmp. */
static uint64_t jmp_buf_target(const struct tracee *tracee,
                               const struct thread_registers *registers, uint64_t buffer)
{
    enum { JMP_BUF_LINK = 88 };
    uint64_t stored = word_at(tracee, word_size(registers->is_32bit), buffer + JMP_BUF_LINK);
    uint64_t candidates[] = {stored ^ pointer_guard(tracee), stored};
    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
        uint64_t address = candidates[i] & ~tracee_signature_mask(tracee);
        if (follows_call(tracee, address))
            return address;
    }
    return 0;
}

/* A context of Boost's points to saved registers, with the address to go on at after them. */
static uint64_t fcontext_target(const struct tracee *tracee,
                                const struct thread_registers *registers)
{
    enum { FCONTEXT_PC = 0xa0 };
    return word_at(tracee, sizeof(uint64_t), registers->arguments[0] + FCONTEXT_PC);
}

#else

enum { ADDRESS_BITS = 47 };

/* Where the C library keeps things, in bytes. The guard is in the thread's control block. */
static const struct jump_buffer_layout {
    unsigned word, jmp_buf_pc, ucontext_pc, pointer_guard, guard_rotation;
} x86_64 = {8, 56, 168, 0x30, 17}, x86_32 = {4, 20, 76, 0x18, 9};

static uint64_t ucontext_target(const struct tracee *tracee,
                                const struct thread_registers *registers, uint64_t context)
{
    const struct jump_buffer_layout *layout = registers->is_32bit ? &x86_32 : &x86_64;
    return word_at(tracee, layout->word, context + layout->ucontext_pc);
}

/* glibc hides the address behind a random number. musl does not, so its top bits are clear. */
static uint64_t jmp_buf_target(const struct tracee *tracee,
                               const struct thread_registers *registers, uint64_t buffer)
{
    const struct jump_buffer_layout *layout = registers->is_32bit ? &x86_32 : &x86_64;
    uint64_t stored = word_at(tracee, layout->word, buffer + layout->jmp_buf_pc);
    unsigned bits = 8 * layout->word, turn = layout->guard_rotation;
    uint64_t guard = word_at(tracee, layout->word,
                             tracee_control_block(tracee, registers) + layout->pointer_guard);
    uint64_t plain =
        ((stored >> turn | stored << (bits - turn)) ^ guard) & UINT64_MAX >> (64 - bits);
    return plain >> ADDRESS_BITS || !guard ? stored : plain;
}

#define MOVE_SP "\x48\x8d\x64\x24" /* lea N(%rsp),%rsp */
#define END_BRANCH "\xf3\x0f\x1e\xfa"
#define SAVE_SP "\x48\x89\xe0" /* mov %rsp,%rax */

/* Newer Boost exports a function that only jumps to the real one. */
static uint64_t past_wrapper(const struct tracee *tracee, uint64_t function)
{
    enum { JUMP = 0xe9, JUMP_SIZE = 5 };
    uint8_t code[16] = {0};
    task_read_memory(tracee->tid, function, code, sizeof(code));
    size_t at = memcmp(code, END_BRANCH, strlen(END_BRANCH)) == 0 ? strlen(END_BRANCH) : 0;
    int32_t distance;
    memcpy(&distance, code + at + 1, sizeof(distance));
    return code[at] == JUMP ? function + at + JUMP_SIZE + (uint64_t)(int64_t)distance : function;
}

/*
 * A context of Boost's points to saved registers, with the return address above them. How many
 * there are depends on the build, so this adds up the room that the function makes for them.
 */
static uint64_t fcontext_target(const struct tracee *tracee,
                                const struct thread_registers *registers)
{
    uint8_t code[128] = {0};
    task_read_memory(tracee->tid, past_wrapper(tracee, registers->ip), code, sizeof(code));
    const uint8_t *end = FIND_CODE(code, code + sizeof(code), SAVE_SP);
    uint64_t size = 0;
    for (const uint8_t *at = code; end && (at = FIND_CODE(at, end, MOVE_SP)); at++)
        size += (uint8_t)-at[sizeof(MOVE_SP) - 1];
    return size ? word_at(tracee, x86_64.word, registers->arguments[0] + size) : 0;
}

#endif

uint64_t far_jump_target(enum far_jump kind, const struct tracee *tracee,
                         const struct thread_registers *registers)
{
    size_t size = word_size(registers->is_32bit);
    size_t index = kind == JUMP_THREAD_EXIT                               ? 2
                   : kind == JUMP_LANDING_PAD || kind == JUMP_SWAPCONTEXT ? 1
                                                                          : 0;
    uint64_t argument = registers->is_32bit ? word_at(tracee, size, registers->sp + 4 * (index + 1))
                                            : registers->arguments[index];
    uint64_t target = argument;
    if (kind == JUMP_SWAPCONTEXT || kind == JUMP_SETCONTEXT)
        target = ucontext_target(tracee, registers, argument);
    else if (kind == JUMP_FCONTEXT || kind == JUMP_ONTOP_FCONTEXT)
        target = fcontext_target(tracee, registers);
    else if (kind == JUMP_LLVM_RESUME)
        target = word_at(tracee, size, argument + LLVM_CONTEXT_PC);
    else if (kind != JUMP_LANDING_PAD) /* glibc ends a thread's unwinding with a longjmp */
        target = jmp_buf_target(tracee, registers, argument);
    target &= ~tracee_signature_mask(tracee);
    return target >> ADDRESS_BITS ? 0 : target;
}
