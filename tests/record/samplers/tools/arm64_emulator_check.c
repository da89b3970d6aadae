/*
 * Compares the arm64 emulator with the processor, and exits with 1 if they differ.
 *
 * Its arguments are one of:
 *   program STRETCHES COMMAND...   single-steps stretches of a running program
 *   random COUNT [SEED]            runs random instructions on random registers
 *   sequences COUNT [SEED]         the same with exclusives and block moves
 */
#ifdef __AARCH64EL__

#include "emulator_check.h"
#include "record/samplers/softbranch/arm64_state.h"
#include "record/tracer/arm64_access.h"

#include <sys/auxv.h>
#include <sys/prctl.h>

#include <asm/ptrace.h>
#include <elf.h>

enum { DATA_SIZE = 32 << 10, NEAR_A_STORE = 1024, MAX_FAILURES = 20 };
#define BREAKPOINT 0xd4200000

static unsigned failures;

static bool is_like(uint32_t word, uint32_t mask, uint32_t value)
{
    return (word & mask) == value;
}

/* The emulator signs with all ones. */
static bool is_same_value(uint64_t ours, uint64_t real)
{
    return ours == real || ours == (real | emulator_state(emulator)->signature_mask);
}

/* With random instructions the child's keys are off, so that it leaves signatures as they are. */
static bool authenticates(uint32_t word)
{
    return is_like(word, 0xffffd000, 0xdac11000) || is_like(word, 0xfffffd1f, 0xd503211f) ||
           is_like(word, 0xfffffbe0, 0xdac143e0) ||
           word == 0xd50320ff || /* even xpac, under QEMU */

           is_like(word, 0xfe000800, 0xd6000800) || is_like(word, 0xff200400, 0xf8200400);
}

/* After these QEMU keeps the rest of an SVE register, which the architecture has cleared. */
static bool loads_a_lane(uint32_t word)
{
    return is_like(word, 0xbf400000, 0x0d400000) && !is_like(word, 0xc000, 0xc000);
}

/* What differs from the child's registers after the instruction `last`. NULL if nothing. */
static const char *register_difference(uint32_t last)
{
    static struct arm64_state real;
    const struct arm64_state *ours = emulator_state(emulator);
    uint64_t ignored = authenticates(last) ? ours->signature_mask : 0;
    if (!arm64_state_read(&real, &child, &registers))
        errx(2, "cannot read the registers");
    if (arm64_untagged(ours->pc ^ real.pc) & ~ignored)
        return "pc";
    for (size_t i = 0; i < ARRAY_SIZE(real.general); i++)
        if (!is_same_value(ours->general[i] | ignored, real.general[i] | ignored))
            return "a general register";
    for (size_t i = 0; i < ARRAY_SIZE(real.vectors); i++)
        if (memcmp(ours->vectors[i], real.vectors[i], loads_a_lane(last) ? 16 : real.vector_size) !=
            0)
            return "a vector";
    return ours->flags != real.flags                            ? "a flag"
           : ours->fpcr != real.fpcr || ours->fpsr != real.fpsr ? "FPCR or FPSR"
           : ours->thread_pointer != real.thread_pointer        ? "TPIDR_EL0"
           : memcmp(ours->predicates, real.predicates, sizeof(real.predicates)) != 0 ? "a predicate"
                                                                                     : NULL;
}

static bool memory_agrees(uint64_t address)
{
    uint64_t ours[8], real[8];
    address = (address - 16) & -UINT64_C(8);
    size_t size = memory_copy_peek(&memory, address, ours, sizeof(ours));
    bool agrees = task_read_memory(child.tid, address, real, size) == size;
    for (size_t i = 0; i < size / 8; i++)
        agrees &= is_same_value(ours[i], real[i]);
    return agrees;
}

static uint32_t next_instruction(void)
{
    uint32_t word = 0;
    memory_copy_peek(&memory, emulator_state(emulator)->pc, &word, sizeof(word));
    return word;
}

/* A single step clears a reservation, and shows the inside of a block move. */
static bool can_single_step(uint32_t word)
{
    return !is_like(word, 0x3fc00000, 0x08400000) && !is_like(word, 0xfb200c00, 0x19000400);
}

static void compare_stretch(void)
{
    static struct emulated_step steps[STRETCH];
    size_t count = 0;
    bool gave_up = false;
    start_emulator();
    while (count < STRETCH && can_single_step(next_instruction()) && !gave_up) {
        gave_up = !emulator->step(emulator, &steps[count]);
        count += !gave_up;
    }
    if (gave_up)
        fprintf(stderr, "not followed: %08x\n", next_instruction());
    for (const struct emulated_step *step = steps; step < steps + count; step++)
        if (resume(PTRACE_SINGLESTEP) != SIGTRAP || registers.ip != step->next)
            errx(1, "from %lx it went to %lx, not %lx", step->address, registers.ip, step->next);
    compared += count;
    unfollowed += gave_up;
    if (gave_up) /* perhaps halfway through an instruction */
        return;
    for (const struct emulated_step *step = steps; step < steps + count; step++)
        if (step->stores_at && !memory_agrees(step->stores_at))
            errx(1, "memory differs where %lx stored", step->address);
    const char *difference = register_difference(0);
    if (difference)
        errx(1, "%s differs after the stretch from %lx", difference, steps[0].address);
}

/* Shared with the child. */
static uint8_t *data;
static uint32_t *code;

static bool one_in(unsigned count)
{
    return random() % count == 0;
}

static uint64_t random_value(void)
{
    if (one_in(2))
        return random_word();
    return one_in(2) ? 0 : (uint64_t)(random() % 80 - 10);
}

static uint64_t random_address(void)
{
    uint64_t address = (uintptr_t)data + DATA_SIZE / 4 + (uint64_t)random() % 256 * 16;
    return address + (one_in(8) ? random_word() % 16 : 0) + (one_in(8) ? random_word() << 56 : 0);
}

static void write_set(unsigned set, void *bytes, size_t size)
{
    if (!arm64_put_set(&child, set, bytes, size))
        err(2, "cannot write register set %x", set);
}

/* Half the time the kernel then keeps them in SVE's format, if the processor has that. */
static void randomize_vectors(void)
{
    static uint64_t pool[2048];
    for (size_t i = pool[0] ? ARRAY_SIZE(pool) : 0; i < ARRAY_SIZE(pool); i++) {
        double number = (double)(random() % 2000 - 1000) / 8;
        pool[i] = i ? random_value() : 1;
        if (i && one_in(3))
            memcpy(&pool[i], &number, sizeof(number));
    }
    const uint64_t *values = pool + random() % 900;
    uint32_t modes = getauxval(AT_HWCAP) & HWCAP_FPHP ? 0x07c80000 : 0x07c00000;
    uint32_t controls[] = {(uint32_t)random() & 0x0800009f, one_in(2) ? random() & modes : 0};
    int length = prctl(PR_SVE_GET_VL);
    if (length < 0 || one_in(2)) {
        struct user_fpsimd_state simd = {.fpsr = controls[0], .fpcr = controls[1]};
        memcpy(simd.vregs, values, sizeof(simd.vregs));
        write_set(NT_PRFPREG, &simd, sizeof(simd));
        return;
    }
    static union {
        struct user_sve_header header;
        uint8_t bytes[SVE_PT_SIZE(16, SVE_PT_REGS_SVE)];
    } set;
    unsigned quadwords = (length & PR_SVE_VL_LEN_MASK) / 16,
             size = SVE_PT_SIZE(quadwords, SVE_PT_REGS_SVE);
    memcpy(set.bytes, values, size);
    set.header = (struct user_sve_header){size, .vl = 16 * quadwords, .flags = SVE_PT_REGS_SVE};
    memcpy(set.bytes + SVE_PT_SVE_FPSR_OFFSET(quadwords), controls, sizeof(controls));
    write_set(NT_ARM_SVE, &set, size);
}

static void randomize_registers(void)
{
    struct user_regs_struct *all = &registers.all;
    for (size_t i = 0; i < ARRAY_SIZE(all->regs); i++)
        all->regs[i] = one_in(3) ? random_address() : random_value();
    unsigned base = arm64_field(code[0], 5, 5);
    if (base != ARM64_SP && !one_in(4))
        all->regs[base] = random_address();
    all->sp = random_address() & -UINT64_C(16);
    all->pc = (uintptr_t)code;
    all->pstate = (uint64_t)random() % 16 << 28;
}

/* The groups of the manual's top level, then the sparse parts that chance would hardly find. */
static const struct {
    uint32_t mask, value;
} patterns[] = {
    {0x1c000000, 0x10000000}, {0x0e000000, 0x0a000000},
    {0x0e000000, 0x0e000000}, {0x9e000000, 0x0e000000},
    {0x7f000000, 0x1e000000}, {0x9e000000, 0x04000000},
    {0xfe000000, 0x04000000}, {0xfe000000, 0x24000000},
    {0x9e000000, 0x84000000}, {0xbe000000, 0xa4000000},
    {0x0a000000, 0x08000000}, {0x3a000000, 0x38000000},
    {0x1c000000, 0x14000000}, {0x00000000, 0x00000000},
    {0x1f0003ff, 0x110003ff}, /* sp, with an immediate */
    {0x1f80001f, 0x1200001f}, {0x1fe003e0, 0x0b2003e0},
    {0x1fe0001f, 0x0b20001f}, {0xffbff81f, 0x043f501f},
    {0xff3ffffe, 0x05203bfe}, {0xff3fe3e0, 0x0528a3e0},
    {0x1fe00000, 0x1ac00000}, /* one or two sources */
    {0x7ffe8000, 0x5ac00000}, {0x1f200000, 0x1a000000},
    {0x7f20fc00, 0x1e200000}, {0x3f007c00, 0x08007c00}, /* exclusive, ordered and atomic */
    {0x3f1f7c00, 0x081f7c00}, {0x3f200c00, 0x38200000},
    {0x3ffffc00, 0x38bfc000}, {0x3f200c00, 0x19000000},
    {0x3bffe000, 0x18000000}, /* other loads and stores */
    {0x3b380000, 0x39000000}, {0x3b200c00, 0x38200800},
    {0xff200400, 0xf8200400}, {0xbe000000, 0x0c000000},
    {0xbe1f0000, 0x0c000000}, {0xbe9f0000, 0x0c9f0000},
    {0x9ffe8000, 0x85800000}, {0xfe408000, 0x84408000},
    {0xfe60c000, 0xa4000000}, {0xfffffc00, 0x0420bc00}, /* movprfx */
    {0xff3ee000, 0x04102000}, {0xff000000, 0x54000000}, /* branches */
    {0xfe9ff01f, 0xd61f0000}, {0xfe9ff01f, 0xd61f001f},
    {0xfffffbff, 0xd65f0bff}, {0xfffff81f, 0xd503201f}, /* system */
    {0xfffff01f, 0xd503301f}, {0xffffff9f, 0xd500401f},
    {0xffdff9c0, 0xd51b4000}, {0xffdfffe0, 0xd51bd040},
    {0xfffff0e0, 0xd50b7020}, {0xffffff20, 0xd53b0020},
};

static size_t random_instruction(void)
{
    size_t i = (size_t)random() % ARRAY_SIZE(patterns);
    code[0] = patterns[i].value | ((uint32_t)random_word() & ~patterns[i].mask);
    randomize_registers();
    if (!is_like(code[0], 0xfffffc00, 0x0420bc00) && !is_like(code[0], 0xff3ee000, 0x04102000))
        return 1;
    /* movprfx needs what it is a prefix of: an addition with the same target and predicate. */
    unsigned target = code[0] & 31;
    code[1] = 0x04000000 | (code[0] & 0x00c01c00) | (target + 1) % 32 << 5 | target;
    return 2;
}

static size_t random_block_move(void)
{
    static const uint32_t kinds[][2] = {
        {0x19000400, 1 << 22}, {0x1d000400, 1 << 22}, {0x19c00400, 1 << 14}};
    size_t kind = (size_t)random() % ARRAY_SIZE(kinds);
    for (uint32_t part = 0; part < 3; part++)
        code[part] = kinds[kind][0] + part * kinds[kind][1] + (1 << 16 | 2 << 5);
    /* Processors leave different things in the flags and the addresses. */
    code[3] = 0xeb000000; /* subs x0, x0, x0 */
    code[4] = 0xd2800001; /* mov x1, 0 */
    randomize_registers();
    registers.all.regs[0] = random_address();
    registers.all.regs[1] = random_address();
    registers.all.regs[2] = random_word() % NEAR_A_STORE;
    return 5;
}

static size_t random_sequence(void)
{
    if (one_in(3))
        return random_block_move();
    uint32_t form = (uint32_t)random_word() & 0xc00083e0;
    form |= one_in(2) ? 0x88200000 | (uint32_t)random() % 32 << 10 : 0x08007c00;
    code[0] = form | 0x005f0000 | (uint32_t)random() % 32;
    code[1] = one_in(4) ? 0xd5033f5f /* clrex */ : 0xd503201f;
    code[2] = code[3] = form | ((uint32_t)random_word() & 0x001f001f);
    randomize_registers();
    return 3 + one_in(2);
}

static void compare_code(size_t count)
{
    static uint8_t expected[DATA_SIZE];
    code[count] = BREAKPOINT;
    __builtin___clear_cache((char *)code, (char *)(code + count + 1));
    write_set(NT_PRSTATUS, &registers.all, sizeof(registers.all));
    /* Most words are no instruction, and new vectors for each would take long. */
    if (one_in(2))
        randomize_vectors();
    start_emulator();
    uint64_t stores_at = 0;
    for (size_t i = 0; i < count; i++) {
        struct emulated_step step;
        if (!emulator->step(emulator, &step) ||
            (step.stores_at && step.stores_at - (uintptr_t)data >= DATA_SIZE)) {
            unfollowed++;
            return;
        }
        stores_at = step.stores_at ? step.stores_at : stores_at;
    }
    memcpy(expected, data, DATA_SIZE);
    if (stores_at) {
        size_t at = stores_at - (uintptr_t)data, first = at - MIN(at, NEAR_A_STORE);
        memory_copy_peek(&memory, (uintptr_t)data + first, expected + first,
                         MIN(2 * NEAR_A_STORE, DATA_SIZE - first));
    }
    int stop = resume(count == 1 ? PTRACE_SINGLESTEP : PTRACE_CONT);
    /* Maintaining the cache at a bad address faults, which the emulator overlooks. */
    if (stop == SIGSEGV && (is_like(code[0], 0xfffff0e0, 0xd50b7020) || authenticates(code[0])))
        return;
    /* An interrupt makes an exclusive store fail. */
    unsigned status = arm64_field(code[2], 16, 5);
    if (count > 2 && is_like(code[2], 0x3fc00000, 0x08000000) && stores_at &&
        memcmp(expected, data, DATA_SIZE) != 0 &&
        (status == ARM64_ZERO || registers.all.regs[status] == 1))
        return;
    compared++;
    const char *difference = stop != SIGTRAP ? strsignal(stop)
                             : memcmp(expected, data, DATA_SIZE) != 0
                                 ? "memory"
                                 : register_difference(code[0]);
    if (!difference)
        return;
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "%08x ", code[i]);
    fprintf(stderr, "differs: %s\n", difference);
    if (++failures == MAX_FAILURES)
        exit(1);
}

static void compare_random(unsigned long count, size_t (*randomize)(void))
{
    data = mmap(NULL, DATA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED || code == MAP_FAILED)
        err(2, "cannot map memory");
    for (size_t at = 0; at < DATA_SIZE; at += 8)
        memcpy(data + at, &(uint64_t){random_value()}, 8);
    prctl(PR_PAC_SET_ENABLED_KEYS,
          PR_PAC_APIAKEY | PR_PAC_APIBKEY | PR_PAC_APDAKEY | PR_PAC_APDBKEY, 0, 0, 0);
    if (is_child())
        _exit(raise(SIGSTOP));
    /* The emulator leaves absent pages alone. */
    static uint8_t scratch[DATA_SIZE];
    task_read_memory(child.tid, (uintptr_t)data, scratch, DATA_SIZE);
    task_read_memory(child.tid, (uintptr_t)code, scratch, 1);
    while (compared < count)
        compare_code(randomize());
}

int main(int argc, char **argv)
{
    if (argc < 3 || !succeeded(emulator_open(&emulator)))
        errx(2, "cannot start");
    if (strcmp(argv[1], "program") == 0) {
        compare_program(strtol(argv[2], NULL, 10), argv + 3);
    } else {
        srandom(argc > 3 ? (unsigned)strtoul(argv[3], NULL, 10) : 1);
        compare_random(strtoul(argv[2], NULL, 10),
                       strcmp(argv[1], "random") == 0 ? random_instruction : random_sequence);
    }
    printf("%lu compared, %lu not followed\n", compared, unfollowed);
    return failures != 0;
}

#else

int main(void)
{
    return 2;
}

#endif
