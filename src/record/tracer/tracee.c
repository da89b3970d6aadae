#include "record/tracer/tracee.h"

#include "base/pack.h"
#include "os/file.h"
#include "record/tasks/running.h"
#include "record/tasks/task_memory.h"
#include "record/tracer/compat_calls.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

long tracee_request(const struct tracee *tracee, int request, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, (long)request, (long)tracee->tid, address, data);
}

void tracee_interrupt(struct tracee *tracee)
{
    tracee->is_interrupted = tracee_request(tracee, PTRACE_INTERRUPT, 0, 0) == 0;
}

struct error *tracee_refusal(int32_t tid, const char *program, int failure)
{
    long scope = file_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    OWNED(free) char *name = program ? xstrdup(program) : xformat("task %d", tid);
    const char *cause =
        "a security policy forbids ptrace; in Docker, use `docker run --cap-add SYS_PTRACE`";
    if (task_status_number(tid, "TracerPid", 10))
        cause = "a debugger or another Sonde already does";
    else if (!program && geteuid())
        cause =
            "another user's task needs sudo, as does your own unless kernel.yama.ptrace_scope is 0";
    else if (scope > 1)
        cause = "kernel.yama.ptrace_scope is above 1";
    return error_new(ERROR_SYSTEM, "cannot trace %s (%s): %s", name, strerror(failure), cause);
}

bool tracee_has_trap_pending(const struct tracee *tracee)
{
    return task_status_number(tracee->tid, "SigPnd", 16) >> (SIGTRAP - 1) & 1;
}

bool tracee_has_own_filter(const struct tracee *tracee)
{
    uint64_t filters = task_status_number(tracee->tid, "Seccomp_filters", 10);
    return filters ? filters > task_status_number(getpid(), "Seccomp_filters", 10)
                   : task_status_number(tracee->tid, "Seccomp", 10);
}

struct stat tracee_file(const struct tracee *tracee, uint64_t fd)
{
    OWNED(free) char *path = xformat("/proc/%d/fd/%d", tracee->tid, (int)fd);
    struct stat file;
    return stat(path, &file) == 0 ? file : (struct stat){0};
}

int tracee_borrow_descriptor(const struct tracee *tracee, uint64_t fd)
{
    OWNED(close) int process = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
    return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, (int)fd, 0);
}

bool tracee_read_words(const struct tracee *tracee, bool is_32bit, uint64_t address,
                       uint64_t *words, size_t count)
{
    size_t size = count * word_size(is_32bit);
    if (task_read_memory(tracee->tid, address, words, size) != size)
        return false;
    for (size_t i = count; is_32bit && i-- > 0;) {
        uint32_t narrow;
        memcpy(&narrow, (char *)words + i * sizeof(narrow), sizeof(narrow));
        words[i] = narrow;
    }
    return true;
}

uint64_t tracee_place_words(const struct tracee *tracee, struct thread_registers *registers,
                            bool is_32bit, const uint64_t *words, size_t count)
{
    enum { RED_ZONE = 128 };
    size_t per_poke = is_32bit ? 2 : 1;
    registers->placed += howmany(count, per_poke) * sizeof(*words);
    uint64_t address = registers->sp - RED_ZONE - registers->placed;
    for (size_t i = 0; i < count; i += per_poke) {
        uint64_t data = words[i] | (is_32bit && i + 1 < count ? words[i + 1] << 32 : 0);
        if (tracee_request(tracee, PTRACE_POKEDATA, address + i * word_size(is_32bit), data) != 0)
            return 0;
    }
    return address;
}

#ifdef __x86_64__

enum { COMPAT_CODE_SEGMENT = 0x23, DEBUG_STATUS = 6, DEBUG_CONTROL = 7, DEBUG_WRITE_BIT = 16 };
enum { CALL_INSTRUCTION_SIZE = 2 };

/* Where the arguments of a system call are, as a list of pointers into `all`. */
#define ARGUMENTS_IN(all) &(all).rdi, &(all).rsi, &(all).rdx, &(all).r10, &(all).r8, &(all).r9
#define COMPAT_ARGUMENTS_IN(all) \
    &(all).rbx, &(all).rcx, &(all).rdx, &(all).rsi, &(all).rdi, &(all).rbp

static struct compat_call compat_call_of(const struct user_regs_struct *all)
{
    return compat_call((int32_t)all->orig_rax, (uint32_t)all->rbx);
}

static void read_compat_call(const struct tracee *tracee, struct thread_registers *registers)
{
    struct compat_call call = compat_call_of(&registers->all);
    const unsigned long long *arguments[] = {COMPAT_ARGUMENTS_IN(registers->all)};
    registers->call = call.number;
    registers->has_32bit_time = !call.has_64bit_time;
    registers->result = (int32_t)registers->all.rax;
    for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
        registers->arguments[i] = call.packed_arguments ? 0 : (uint32_t)*arguments[i];
    if (call.packed_arguments)
        tracee_read_words(tracee, true, (uint32_t)registers->all.rcx, registers->arguments,
                          call.packed_arguments);
}

bool tracee_get_registers(const struct tracee *tracee, struct thread_registers *registers)
{
    struct user_regs_struct all;
    if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &all) != 0)
        return false;
    *registers = (struct thread_registers){
        .ip = all.rip,
        .sp = all.rsp,
        .fp = all.rbp,
        .flags = all.eflags,
        .is_32bit = all.cs == COMPAT_CODE_SEGMENT,
        .call = (int64_t)all.orig_rax,
        .arguments = {all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9},
        .result = (int64_t)all.rax,
        .all = all,
    };
    if (registers->is_32bit)
        read_compat_call(tracee, registers);
    return true;
}

/* The address of socketcall's arguments: the program's own, unless they have been changed. */
static uint64_t pack_arguments(const struct tracee *tracee, struct thread_registers registers,
                               size_t count)
{
    uint64_t own[ARRAY_SIZE(registers.arguments)];
    if (tracee_read_words(tracee, true, (uint32_t)registers.all.rcx, own, count) &&
        memcmp(own, registers.arguments, count * sizeof(*own)) == 0)
        return registers.all.rcx;
    return tracee_place_words(tracee, &registers, true, registers.arguments, count);
}

void tracee_set_registers(const struct tracee *tracee, const struct thread_registers *registers)
{
    struct user_regs_struct all = registers->all;
    unsigned long long *native[] = {ARGUMENTS_IN(all)}, *compat[] = {COMPAT_ARGUMENTS_IN(all)};
    size_t packed = registers->is_32bit ? compat_call_of(&all).packed_arguments : 0;
    if (packed)
        all.rcx = pack_arguments(tracee, *registers, packed);
    for (size_t i = 0; !packed && i < ARRAY_SIZE(native); i++)
        *(registers->is_32bit ? compat : native)[i] = registers->arguments[i];
    all.rax = (uint64_t)registers->result;
    ptrace(PTRACE_SETREGS, tracee->tid, NULL, &all);
}

bool tracee_is_rewound(const struct tracee *tracee, const struct thread_registers *registers)
{
    char before[CALL_INSTRUCTION_SIZE] = "";
    if (registers->all.rax != registers->all.orig_rax)
        return false;
    task_read_memory(tracee->tid, registers->ip - sizeof(before), before, sizeof(before));
    return memcmp(before, registers->is_32bit ? "\xcd\x80" : "\x0f\x05", sizeof(before)) != 0;
}

void tracee_replace_call(const struct tracee *tracee, const struct thread_registers *registers,
                         int64_t call)
{
    struct thread_registers changed = *registers;
    changed.all.orig_rax = (uint64_t)(registers->is_32bit ? compat_number(call) : call);
    tracee_set_registers(tracee, &changed);
}

void tracee_repeat_call(const struct tracee *tracee, const struct user_regs_struct *at_start)
{
    struct user_regs_struct all = *at_start;
    all.rip -= CALL_INSTRUCTION_SIZE;
    all.rax = all.orig_rax;
    ptrace(PTRACE_SETREGS, tracee->tid, NULL, &all);
}

void registers_pack(byte_vector *out, const struct thread_registers *registers)
{
    const struct user_regs_struct *r = &registers->all;
    uint64_t values[] = {r->rax, r->rbx, r->rcx,    r->rdx, r->rsi, r->rdi, r->rbp,
                         r->rsp, r->rip, r->eflags, r->cs,  r->ss,  r->r8,  r->r9,
                         r->r10, r->r11, r->r12,    r->r13, r->r14, r->r15};
    pack_bytes(out, values, sizeof(values));
}

static size_t debug_register_offset(size_t number)
{
    return offsetof(struct user, u_debugreg) + 8 * number;
}

static bool set_debug_register(const struct tracee *tracee, size_t number, uint64_t value)
{
    return tracee_request(tracee, PTRACE_POKEUSER, debug_register_offset(number), value) == 0;
}

bool tracee_set_breakpoints(struct tracee *tracee, const uint64_t addresses[BREAKPOINT_COUNT])
{
    uint64_t enabled = 0;
    for (size_t i = 0; i < BREAKPOINT_COUNT; i++) {
        if (addresses[i] && !set_debug_register(tracee, i, addresses[i] & ~BREAK_ON_WRITE))
            return false;
        enabled |= addresses[i] ? UINT64_C(1) << 2 * i : 0;
        enabled |= addresses[i] & BREAK_ON_WRITE ? UINT64_C(1) << (DEBUG_WRITE_BIT + 4 * i) : 0;
    }
    tracee->has_breakpoints = enabled;
    tracee->has_had_breakpoints = true;
    return set_debug_register(tracee, DEBUG_CONTROL, enabled);
}

unsigned tracee_hit_breakpoints(const struct tracee *tracee)
{
    uint64_t status = 0;
    tracee_request(tracee, PTRACE_PEEKUSER, debug_register_offset(DEBUG_STATUS), (uint64_t)&status);
    return status & ((1U << BREAKPOINT_COUNT) - 1);
}

uint64_t registers_control_block(const struct thread_registers *registers)
{
    return registers->is_32bit ? registers->all.gs_base : registers->all.fs_base;
}

uint64_t registers_numbered(const struct thread_registers *registers, unsigned number)
{
    const struct user_regs_struct *r = &registers->all;
    uint64_t values[] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                         r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    return values[number];
}

#else /* tracer_start refuses, so nothing gets here */

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define UNREACHED(declaration) \
    declaration                \
    {                          \
        abort();               \
    }

UNREACHED(bool tracee_get_registers(const struct tracee *tracee,
                                    struct thread_registers *registers))
UNREACHED(void tracee_set_registers(const struct tracee *tracee,
                                    const struct thread_registers *registers))
UNREACHED(bool tracee_is_rewound(const struct tracee *tracee,
                                 const struct thread_registers *registers))
UNREACHED(void tracee_replace_call(const struct tracee *tracee,
                                   const struct thread_registers *registers, int64_t call))
UNREACHED(void tracee_repeat_call(const struct tracee *tracee,
                                  const struct user_regs_struct *at_start))
UNREACHED(void registers_pack(byte_vector *out, const struct thread_registers *registers))
UNREACHED(uint64_t registers_numbered(const struct thread_registers *registers, unsigned number))
UNREACHED(uint64_t registers_control_block(const struct thread_registers *registers))
UNREACHED(unsigned tracee_hit_breakpoints(const struct tracee *tracee))
UNREACHED(bool tracee_set_breakpoints(struct tracee *tracee,
                                      const uint64_t addresses[BREAKPOINT_COUNT]))

#endif
