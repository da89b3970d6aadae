/*
 * Compares the x86-64 emulator with the processor, and exits with 1 at the first difference.
 *
 *   emulator_check program STRETCHES COMMAND...   single-steps stretches of a running program
 *   emulator_check random COUNT                   runs random instructions on random registers
 *   emulator_check avx512 COUNT                   the same with AVX-512's encoding
 */
#if defined(__x86_64__) && WITH_DISASSEMBLERS

#include "emulator_check.h"

enum { DATA_AT = 0x10000000, DATA_SIZE = 8192, DUMP_SIZE = 4096 };

static bool memory_agrees(uint64_t address, size_t size)
{
    static uint8_t ours[DATA_SIZE + DUMP_SIZE], real[sizeof(ours)];
    size = memory_copy_peek(&memory, address, ours, size);
    return size && task_read_memory(child.tid, address, real, size) == size &&
           memcmp(ours, real, size) == 0;
}

static void compare_stretch(void)
{
    static struct emulated_step steps[STRETCH];
    size_t count = 0;
    start_emulator();
    while (count < STRETCH && emulator->step(emulator, &steps[count]))
        count++;
    for (const struct emulated_step *step = steps; step < steps + count; step++) {
        /* A string instruction stops after each element. */
        while (resume(PTRACE_SINGLESTEP) && registers.ip == step->address && !step->is_taken)
            continue;
        if (registers.ip != step->next)
            errx(1, "from %lx it went to %lx, not %lx", step->address, registers.ip, step->next);
    }
    for (const struct emulated_step *step = steps; step < steps + count; step++)
        if (step->stores_at && !memory_agrees(step->stores_at, 64))
            errx(1, "memory differs where %lx stored", step->address);
    compared += count;
    unfollowed += count < STRETCH;
}

/* Stores the general registers, six flags, SSE's registers and the top of the x87 stack. */
extern const char dump_registers[];
/* These first store the wider registers too. */
extern const char dump_avx[], dump_avx512[];
__asm__(".text; .set at, 0x10000000 + 8192\n"
        "dump_avx512: .irp k, 0,1,2,3,4,5,6,7; kmovq %k\\k, at; .set at, at + 8; .endr\n"
        ".irp z, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
        "29,30,31; vmovups %zmm\\z, at; .set at, at + 64; .endr\n"
        "dump_avx: .irp y, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "vmovups %ymm\\y, at; .set at, at + 32; .endr\n"
        "dump_registers:\n"
        ".irp r, ax,cx,dx,bx,sp,bp,si,di,8,9,10,11,12,13,14,15\n"
        "mov %r\\r, at; .set at, at + 8; .endr\n"
        ".irp c, o,c,z,s,p; set\\c at; .set at, at + 1; .endr\n"
        ".irp x, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "movups %xmm\\x, at; .set at, at + 16; .endr\n"
        "stmxcsr at; fnstsw at + 4; fnclex; fstpt at + 8; int3");

/* Fills the mask registers and the widest vectors from the bytes at rax. */
extern const char load_avx512[];
__asm__(".text; .set at, 0\n"
        "load_avx512: .irp k, 0,1,2,3,4,5,6,7; kmovq at(%rax), %k\\k; .set at, at + 8; .endr\n"
        ".irp z, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
        "29,30,31; vmovups at(%rax), %zmm\\z; .set at, at + 64; .endr; int3");

static void randomize_registers(uint64_t ip)
{
    struct user_regs_struct *r = &registers.all;
    r->orig_rax = ~0ULL;
    if (__builtin_cpu_supports("avx512bw")) {
        r->rip = (uintptr_t)load_avx512;
        r->rax = DATA_AT + (uint64_t)random() % (DATA_SIZE / 2);
        tracee_request(&child, PTRACE_SETREGS, 0, (uintptr_t)r);
        resume(PTRACE_CONT);
    }
    unsigned long long *general[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp,
                                     &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10, &r->r11,
                                     &r->r12, &r->r13, &r->r14, &r->r15};
    for (size_t i = 0; i < ARRAY_SIZE(general); i++)
        *general[i] = random() % 3   ? DATA_AT + 2048 + (uint64_t)random() % 256 * 16
                      : random() % 2 ? random_word()
                                     : (uint64_t)random() % 70;
    r->rip = ip;
    r->eflags = (uint64_t)random() & 0x8d5;
    struct user_fpregs_struct floats = {.cwd = 0x37f, .ftw = 0x7f, .mxcsr = 0x1f80};
    for (size_t i = 0; i < ARRAY_SIZE(floats.xmm_space); i++)
        floats.xmm_space[i] = floats.st_space[i / 2] = (unsigned)random_word();
    tracee_request(&child, PTRACE_SETREGS, 0, (uintptr_t)r);
    tracee_request(&child, PTRACE_SETFPREGS, 0, (uintptr_t)&floats);
    tracee_get_registers(&child, &registers);
}

/* False if its result is not repeatable: the time, random numbers, or the x87's last address. */
static bool randomize_code(uint8_t *code)
{
    static const char *const prefixes[] = {"", "", "", "\x66", "\xf2", "\xf3", "\x67", "\xf0"};
    static const char *const escapes[] = {"",         "",     "\x0f",     "\x0f",    "\x0f\x38",
                                          "\x0f\x3a", "\xc5", "\xc4\xe2", "\xc4\xe3"};
    char *at = stpcpy((char *)code, prefixes[(size_t)random() % ARRAY_SIZE(prefixes)]);
    if (random() % 2)
        *at++ = (char)(0x40 + random() % 16);
    at = stpcpy(at, escapes[(size_t)random() % ARRAY_SIZE(escapes)]);
    while (at < (char *)code + 16)
        *at++ = (char)random();
    const uint8_t *x87 = memchr(code, 0xd9, 5);
    return !memmem(code, 6, "\x0f\x31", 2) && !memmem(code, 6, "\x0f\xc7", 2) &&
           !(x87 && (x87[1] & 0x38) == 0x30 && x87[1] < 0xc0);
}

/* Most opcodes take no third register, and so want that field's bits set. */
static bool randomize_avx512_code(uint8_t *code)
{
    for (size_t i = 0; i < 16; i++)
        code[i] = (uint8_t)random();
    code[0] = 0x62;
    code[1] = (uint8_t)((code[1] & 0xf0) | (1 + random() % 3));
    code[2] |= 4;
    if (random() % 2) {
        code[2] |= 0x78;
        code[3] |= 8;
    }
    return true;
}

/* Runs one instruction and the dump, in the emulator and then, if that could, in the child. */
static void compare_instruction(uint8_t *code)
{
    struct emulated_step step;
    randomize_registers((uintptr_t)code);
    start_emulator();
    if (!emulator->step(emulator, &step) || step.is_taken) {
        unfollowed++;
        return;
    }
    size_t size = step.next - step.address;
    const char *target = __builtin_cpu_supports("avx512bw") ? dump_avx512
                         : __builtin_cpu_supports("avx")    ? dump_avx
                                                            : dump_registers;
    memcpy(mempcpy(code + size, "\xff\x25\0\0\0", 6), &target, 8);
    memory_copy_write(&memory, step.next, code + size, 14);
    while (emulator->step(emulator, &step))
        continue;
    /* It may fault where the emulator does not, as on a misaligned operand. */
    if (resume(PTRACE_CONT) != SIGTRAP)
        return;
    compared++;
    if (registers.ip == step.address + 1 && memory_agrees(DATA_AT, DATA_SIZE + DUMP_SIZE))
        return;
    for (size_t i = 0; i < size; i++)
        fprintf(stderr, "%02x ", code[i]);
    errx(1, "gives another result");
}

static void compare_random(unsigned long count, bool (*randomize)(uint8_t *code))
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the dump has this address built in */
    uint8_t *data = mmap((void *)DATA_AT, DATA_SIZE + DUMP_SIZE, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    uint8_t *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED || code == MAP_FAILED)
        err(2, "cannot map memory");
    for (size_t i = 0; i < DATA_SIZE; i++)
        data[i] = (uint8_t)random();
    if (is_child())
        _exit(raise(SIGSTOP));
    /* The emulator leaves absent pages alone. */
    static uint8_t scratch[DATA_SIZE + DUMP_SIZE];
    task_read_memory(child.tid, DATA_AT, scratch, sizeof(scratch));
    task_read_memory(child.tid, (uintptr_t)code, scratch, 1);
    task_read_memory(child.tid, (uintptr_t)dump_avx512, scratch, DUMP_SIZE);
    while (compared < count)
        if (randomize(code))
            compare_instruction(code);
}

int main(int argc, char **argv)
{
    if (argc < 3 || !succeeded(emulator_open(&emulator)))
        errx(2, "cannot start");
    if (strcmp(argv[1], "random") == 0)
        compare_random(strtoul(argv[2], NULL, 10), randomize_code);
    else if (strcmp(argv[1], "avx512") == 0)
        compare_random(strtoul(argv[2], NULL, 10), randomize_avx512_code);
    else
        compare_program(strtol(argv[2], NULL, 10), argv + 3);
    printf("%lu compared, %lu not followed\n", compared, unfollowed);
    return 0;
}

#else

int main(void)
{
    return 2;
}

#endif
