#include "os/confined.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

#define READ(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define VERDICT(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), VERDICT(ALLOW)

/* Where the kernel has no seccomp, a crash or an endless loop is still contained. */
static void forbid_all_but_memory(void)
{
    static struct sock_filter code[] = {
        READ(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
        VERDICT(KILL_PROCESS),
        READ(nr),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(mprotect),
        ALLOW(exit_group),
        VERDICT(ERRNO | EPERM),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_SIZE(code), code});
}

struct error *run_confined(void (*job)(void *context), void *context, unsigned cpu_seconds)
{
    pid_t child = fork();
    if (child < 0)
        return error_errno("cannot start a process");
    if (child == 0) {
        for (int number = 1; number < SIGRTMIN; number++)
            signal(number, SIG_DFL);
        closefrom(0);
        prctl(PR_SET_DUMPABLE, 0);
        setrlimit(RLIMIT_CPU, &(struct rlimit){cpu_seconds, cpu_seconds});
        forbid_all_but_memory();
        job(context);
        syscall(SYS_exit_group, 0); /* past the sanitizers, which have work to do in _exit */
    }
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return NULL;
}
