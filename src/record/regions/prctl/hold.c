#include "record/regions/prctl/hold.h"

#include "os/clock.h"
#include "record/tracer/syscall_restart.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#ifdef __x86_64__
#define IP(registers) (registers).rip
#define SP(registers) (registers).rsp
#define RESULT(registers) (registers).rax
#else
#define IP(registers) (registers).pc
#define SP(registers) (registers).sp
#define RESULT(registers) (registers).regs[0]
#endif

bool prctl_hold_begin(const struct prctl_hold *hold)
{
    return ptrace(PTRACE_SEIZE, hold->tid, NULL, NULL) == 0 &&
           ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL) == 0;
}

enum hold_outcome prctl_hold_end(const struct prctl_hold *hold)
{
    int status;
    pid_t changed = waitpid(hold->tid, &status, __WALL | WNOHANG);
    if (!changed)
        return HOLD_GOES_ON;
    if (changed < 0 || !WIFSTOPPED(status))
        return HOLD_WAS_IN_TIME;
    struct tracee tracee = {.tid = hold->tid};
    struct user_regs_struct registers = {0};
    struct iovec place = {&registers, sizeof(registers)};
    tracee_request(&tracee, PTRACE_GETREGSET, NT_PRSTATUS, (uintptr_t)&place);
    int signal = status >> 16 ? 0 : WSTOPSIG(status);
    bool is_in_time = IP(registers) == hold->ip && SP(registers) == hold->sp;
    if (is_in_time && hold->succeeds) {
        RESULT(registers) = 0;
        tracee_request(&tracee, PTRACE_SETREGSET, NT_PRSTATUS, (uintptr_t)&place);
    } else if (!is_in_time) {
        tracee_note_stop(&tracee, STOP_ON_RETURN);
        syscall_restart(&tracee, signal, clock_ns(CLOCK_MONOTONIC));
        syscall_restart_abandon(&tracee);
    }
    /* If it was killed meanwhile, its parent hears of that only after we have. */
    if (tracee_request(&tracee, PTRACE_DETACH, 0, (uint64_t)signal) != 0)
        return HOLD_GOES_ON;
    return is_in_time ? HOLD_WAS_IN_TIME : HOLD_WAS_LATE;
}
