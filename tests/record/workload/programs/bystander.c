/* Prints what it notices of its surroundings. Each line starts with "> ". */
#include "check.h"
#include "spin.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAY(...) (dprintf(STDOUT_FILENO, "> " __VA_ARGS__))

enum { TRACE_ME = 0, TRACE_ATTACH = 16 };

static char **arguments;

KEPT void step(void)
{
    SPIN_MS(1);
}

static int status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static void inheritance(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; fgets(line, sizeof(line), status);)
        for (const char *const *field =
                 (const char *[]){"SigIgn", "SigBlk", "SigPnd", "ShdPnd", "NoNewPrivs", "Seccomp",
                                  "Specul", "Cpus_allowed", "Umask", NULL};
             *field; field++)
            if (strncmp(line, *field, strlen(*field)) == 0)
                SAY("%s", line);
    fclose(status);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    SAY("%lu files, nice %d, %s children\n", (unsigned long)files.rlim_cur,
        getpriority(PRIO_PROCESS, 0), wait(NULL) < 0 && errno == ECHILD ? "no" : "some");
    step();
    exit(7);
}

static void report_signal(int number, siginfo_t *cause, void *context)
{
    (void)context;
    SAY("signal %d%s\n", number, cause->si_code == SI_QUEUE ? " with a value" : "");
}

/* It works until its input ends. */
static void serve(void)
{
    SAY("ready\n");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 5) != 1)
        step();
    SPIN_MS(30);
    SAY("finished\n");
}

static void handle_signals(void)
{
    for (const int *number = (int[]){SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
                                     SIGALRM, SIGWINCH, SIGRTMIN, SIGABRT, SIGIO, 0};
         *number; number++)
        sigaction(*number,
                  &(struct sigaction){.sa_sigaction = report_signal, .sa_flags = SA_SIGINFO}, NULL);
    serve();
}

static void lead_group(void)
{
    setpgid(0, 0);
    handle_signals();
}

static void read_terminal(void)
{
    char line[64] = "";
    setpgid(0, 0);
    SAY("ready\n");
    FILE *terminal = fopen("/dev/tty", "r");
    SAY("%s", fgets(line, sizeof(line), terminal) ?: "no line\n");
    fclose(terminal);
}

static void do_nothing(int number)
{
    (void)number;
}

static void sandbox(void)
{
    prctl(PR_SET_NAME, "sandboxed");
    SAY("seccomp mode %d\n", prctl(PR_GET_SECCOMP));
    pid_t child = fork();
    if (!child)
        syscall(SYS_exit, prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0);
    SAY("strict mode: %d\n", status_of(child));
    struct sock_fprog allow = {1, &(struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    SAY("own listener: %d\n", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                      SECCOMP_FILTER_FLAG_NEW_LISTENER, &allow) < 0);
}

#ifdef SWITCHES
static void switch_under_timer(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    int failures = 0;
    for (int i = 0; i < 1000; i++)
        failures += prctl(i % 2 ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE) != 0;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    SAY("%d switches failed\n", failures);
    sandbox();
}
#endif

/* By raw calls, so that nothing in the file gives it away. */
static void trace_children(void)
{
    pid_t child = fork();
    if (!child)
        _exit(syscall(SYS_ptrace, TRACE_ME, 0, 0, 0) != 0);
    SAY("asking to be traced: %d\n", status_of(child));
    child = fork();
    if (!child)
        for (signal(SIGUSR1, do_nothing);;)
            pause();
    SAY("attaching: %ld\n", syscall(SYS_ptrace, TRACE_ATTACH, child, 0, 0));
    kill(child, SIGKILL);
}

static void whoami(void)
{
    SAY("user %d, group %d, %s, %s\n", geteuid(), getegid(), arguments[0], getenv("GREETING"));
}

static void run_helper(void)
{
    prctl(PR_SET_NAME, "caller");
    pid_t child = fork();
    if (!child)
        _exit(execl(arguments[0], "helper", "whoami", "from a child", NULL));
    SAY("status %d\n", status_of(child));
}

static void become_helper(void)
{
    for (int i = 0; i < 1000; i++)
        syscall(SYS_getppid);
    execle(arguments[0], "helper", "whoami", "late", NULL, (char *[]){"GREETING=hello", NULL});
}

int main(int argc, char **argv)
{
    arguments = argv + 2;
    CASE(inheritance);
    CASE(abort);
    CASE(serve);
    CASE(handle_signals);
    CASE(lead_group);
    CASE(read_terminal);
    CASE(sandbox);
    CASE(trace_children);
    CASE(whoami);
    CASE(run_helper);
    CASE(become_helper);
#ifdef SWITCHES
    CASE(switch_under_timer);
#endif
    return 2;
}
