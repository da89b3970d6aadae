/*
 * Samples itself as the kernel would, also under an emulator: on x86-64 after every instruction,
 * on arm64 by a timer. Prints its mappings, then for each sample perf's registers, the stack, and
 * the callers that libgcc's unwinder finds.
 */
#include "spin.h"

#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

enum { MAX_SAMPLES = 3000, MAX_CALLERS = 40, MAX_REGISTERS = 33, STACK_BYTES = 12288 };

static struct sample {
    uint64_t registers[MAX_REGISTERS];
    void *callers[MAX_CALLERS];
    int caller_count;
    size_t stack_size;
    unsigned char stack[STACK_BYTES];
} samples[MAX_SAMPLES];
static volatile int sample_count;
static char *stack_top;
static int asks_libgcc = 1;

typedef void callback(void);
void asm_with_frame(callback *callee);
void asm_leaf(long turns);

/* Hand-written code without CFI. */
#ifdef __aarch64__
__asm__(".text\n.globl asm_with_frame, asm_leaf\n"
        ".type asm_with_frame, %function\nasm_with_frame:\n"
        "stp x29, x30, [sp, -64]!\nmov x29, sp\nblr x0\nldp x29, x30, [sp], 64\nret\n"
        ".size asm_with_frame, . - asm_with_frame\n"
        "asm_leaf:\nsubs x0, x0, 1\nb.ne asm_leaf\nret\n");

static char *save_registers(uint64_t *registers, const mcontext_t *context)
{
    memcpy(registers, context->regs, sizeof(context->regs));
    registers[31] = context->sp;
    registers[32] = context->pc;
    return (char *)context->sp;
}
#else
__asm__(".text\n.globl asm_with_frame, asm_leaf\n"
        ".type asm_with_frame, @function\nasm_with_frame:\n"
        "push %rbp\nmov %rsp, %rbp\nsub $48, %rsp\ncall *%rdi\nleave\nret\n"
        ".size asm_with_frame, . - asm_with_frame\n"
        "asm_leaf:\npush %rbx\n1: dec %rdi\njnz 1b\npop %rbx\nret\n");

static char *save_registers(uint64_t *registers, const mcontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP,
                                REG_RSP, REG_RIP, REG_EFL, REG_EFL, REG_EFL, REG_R8,  REG_R9,
                                REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < sizeof(order) / sizeof(*order); i++)
        registers[i] = (uint64_t)context->gregs[order[i]];
    char *stack;
    memcpy(&stack, &context->gregs[REG_RSP], sizeof(stack));
    return stack;
}
#endif

KEPT static void take_sample(int number, siginfo_t *details, void *context)
{
    (void)number, (void)details;
    if (sample_count == MAX_SAMPLES)
        return;
    struct sample *sample = &samples[sample_count++];
    char *stack = save_registers(sample->registers, &((ucontext_t *)context)->uc_mcontext);
    sample->stack_size = stack_top - stack < STACK_BYTES ? stack_top - stack : STACK_BYTES;
    memcpy(sample->stack, stack, sample->stack_size);
    if (asks_libgcc)
        sample->caller_count = backtrace(sample->callers, MAX_CALLERS);
}

KEPT void leaf(void)
{
    for (int i = 0; i < 5; i++)
        STAY();
}

static int compare(const void *a, const void *b)
{
    leaf();
    return strcmp(a, b);
}

KEPT void through_libc(void)
{
    char words[][4] = {"b", "a"};
    qsort(words, 2, sizeof(*words), compare);
    thread_ms();
}

KEPT void through_assembly(void)
{
    char padding[200];
    __asm__ volatile("" : : "r"(padding) : "memory");
    asm_with_frame(leaf);
    asm_leaf(5);
    STAY();
}

static void on_signal(int number)
{
    (void)number;
    static ucontext_t here;
    getcontext(&here);
    take_sample(0, NULL, &here);
    STAY();
}

KEPT void work(void)
{
    through_libc();
    through_assembly();
    STAY();
}

KEPT void sample_work(void)
{
    static char own_stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof(own_stack)}, NULL);
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_ONSTACK};
#ifdef __aarch64__
    sigaction(SIGALRM, &action, NULL);
    /* One shot at a time, so that however slow the handler is, the work goes on. */
    for (int taken; (taken = sample_count) < 250;) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, NULL);
        while (sample_count == taken)
            work();
    }
#else
    sigaction(SIGTRAP, &action, NULL);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
    work();
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100ULL);
#endif
}

static void print_sample(const struct sample *sample)
{
    printf("sample");
    for (int i = 0; i < MAX_REGISTERS; i++)
        printf(" %lx", sample->registers[i]);
    printf(";");
    for (size_t i = 0; i < sample->stack_size; i++) {
        putchar_unlocked("0123456789abcdef"[sample->stack[i] >> 4]);
        putchar_unlocked("0123456789abcdef"[sample->stack[i] & 15]);
    }
    printf(";");
    for (int i = 0; i < sample->caller_count; i++)
        printf(" %p", sample->callers[i]);
    printf("\n");
}

int main(int count, char **words)
{
    stack_top = (char *)(words + count);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    raise(SIGUSR1);
    asks_libgcc = !getenv("LD_BIND_NOT"); /* it crashes in arm64's lazy binding */
    sample_work();
    char line[4200];
    for (FILE *maps = fopen("/proc/self/maps", "r"); maps && fgets(line, sizeof(line), maps);)
        printf("map %s", line);
    for (int i = 0; i < sample_count; i++)
        print_sample(&samples[i]);
    return 0;
}
