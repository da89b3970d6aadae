#if defined(__x86_64__) || defined(__AARCH64EL__)

#include "record/samplers/softbranch/stub_memory.h"

#include "base/alloc.h"

#include <signal.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define INSTRUCTION_POINTER gregs[REG_RIP]
#else
#define INSTRUCTION_POINTER pc
#endif

static const int fault_signals[] = {SIGFPE, SIGILL, SIGSEGV};
static struct sigaction old_actions[ARRAY_SIZE(fault_signals)];
static uint8_t *start, *code, *end;

static void restore_actions(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
        sigaction(fault_signals[i], &old_actions[i], NULL);
}

/* A fault that is not a stub's happens again, and then takes its usual course. */
static void on_fault(int number, siginfo_t *cause, void *context)
{
    mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
    uintptr_t ip = (uintptr_t)registers->INSTRUCTION_POINTER;
    bool was_sent = cause->si_code <= 0;
    if (!was_sent && ip >= (uintptr_t)code && ip < (uintptr_t)end) {
        registers->INSTRUCTION_POINTER = (greg_t)code;
        return;
    }
    restore_actions();
    if (was_sent)
        raise(number);
}

struct error *stub_memory_open(size_t data_size, size_t code_size, uint8_t **memory)
{
    *memory = start = mmap(NULL, data_size + code_size, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return error_errno("following branches in software needs executable memory");
    code = start + data_size;
    end = code + code_size;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
        sigaction(fault_signals[i], &action, &old_actions[i]);
    return NULL;
}

void stub_memory_close(void)
{
    restore_actions();
    munmap(start, (size_t)(end - start));
}

void stub_memory_allow_faults(void)
{
    sigset_t faults;
    sigemptyset(&faults);
    for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
        sigaddset(&faults, fault_signals[i]);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

#endif
