/*
 * Stands in for the kernel around mock_module.c. For each pair of arguments, a function's address
 * and a pointer to call it with, prints where it went wrong: code address, data address, size and
 * whether it wrote. The pointer "zeroes" is sound; "small" is to 16 bytes that KASAN guards.
 */
#include "mock_module.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr,bugprone-reserved-identifier)

const char linux_banner[] = "Linux version " RELEASE " (mock) (cc) #1 SMP Debian 6.1.9-1 (today)\n";
volatile long sink;

static sigjmp_buf next_case;
static long zeroes[64], small[64];

static _Noreturn void report(void *code, void *data, int size, int is_write)
{
    printf("%lx %lx %x %x\n", (long)code, (long)data, size, is_write);
    siglongjmp(next_case, 1);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
    report((void *)machine->pc, info->si_addr, 0, 0);
#else
    report((void *)machine->gregs[REG_RIP], info->si_addr, 0, 0);
#endif
}

void opaque(void *pointer)
{
}

void warn(void)
{
    report(__builtin_return_address(0), NULL, 0, 0);
}

void stop(void)
{
    report(__builtin_return_address(0), NULL, 0, 0);
}

#define CHECK(name, size, is_write)                                                        \
    void name(long *data)                                                                  \
    {                                                                                      \
        if ((unsigned long)data + 4096 < 8192 || (data >= small + 2 && data < small + 64)) \
            report(__builtin_return_address(0), data, size, is_write);                     \
    }
#define CHECKS(size)                            \
    CHECK(__asan_load##size##_noabort, size, 0) \
    CHECK(__asan_store##size##_noabort, size, 1)

CHECKS(1)
CHECKS(2)
CHECKS(4)
CHECKS(8)

void __asan_handle_no_return(void)
{
}

int main(int argc, char **argv)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    for (volatile int i = 1; i + 1 < argc; i += 2) {
        long (*function)(void *) = (void *)strtoul(argv[i], NULL, 0);
        void *pointer = !strcmp(argv[i + 1], "zeroes")  ? zeroes
                        : !strcmp(argv[i + 1], "small") ? small
                                                        : (void *)strtol(argv[i + 1], NULL, 0);
        if (!sigsetjmp(next_case, 1)) {
            function(pointer);
            return 1;
        }
    }
    return 0;
}
// NOLINTEND(performance-no-int-to-ptr,bugprone-reserved-identifier)
