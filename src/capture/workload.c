#include "capture/workload.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CANNOT_RUN = 126, NOT_FOUND = 127, KILLED_BY_SIGNAL = 128, GRACE_MS = 3000 };

static _Noreturn void become_program(int gate, char **command, const sigset_t *mask,
                                     sighandler_t on_child)
{
    char go;
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (read(gate, &go, 1) == 1) {
        execvp(command[0], command);
        int failure = errno;
        (void)!write(gate, &failure, sizeof(failure));
    }
    _exit(NOT_FOUND);
}

struct error *workload_prepare(struct workload *workload, char **command)
{
    sigset_t ours, before;
    sigemptyset(&ours);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGCHLD, 0}; *number; number++)
        sigaddset(&ours, *number);
    sigprocmask(SIG_BLOCK, &ours, &before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* if ignored, the status would be lost */
    struct sigaction on_interrupt;
    sigaction(SIGINT, NULL, &on_interrupt);
    workload->ignores_interrupts = on_interrupt.sa_handler == SIG_IGN;
    workload->name = command[0];

    int ends[2];
    workload->signals = signalfd(-1, &ours, SFD_CLOEXEC | SFD_NONBLOCK);
    if (workload->signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot prepare to run %s", command[0]);
    workload->gate = ends[0];
    OWNED(close) int far_end = ends[1];
    workload->pid = fork();
    if (workload->pid == 0) {
        close(workload->gate);
        become_program(far_end, command, &before, on_child);
    }
    /* A full disk or a closed pipe must not end the recorder while the program runs. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    return workload->pid < 0 ? error_errno("cannot start %s", command[0]) : NULL;
}

struct error *workload_start(struct workload *workload)
{
    int failure;
    if (write(workload->gate, "", 1) == 1 &&
        read(workload->gate, &failure, sizeof(failure)) == sizeof(failure)) {
        workload->status = failure == ENOENT ? NOT_FOUND : CANNOT_RUN;
        errno = failure;
        return error_errno("cannot run %s", workload->name);
    }
    workload->has_started = true;
    return NULL;
}

static void reap(struct workload *workload)
{
    int status;
    if (workload->has_ended || waitpid(workload->pid, &status, WNOHANG) != workload->pid)
        return;
    workload->has_ended = true;
    workload->status =
        WIFSIGNALED(status) ? KILLED_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

bool workload_check(struct workload *workload)
{
    bool was_asked = false;
    for (struct signalfd_siginfo signal;
         read(workload->signals, &signal, sizeof(signal)) == sizeof(signal);) {
        reap(workload);
        if (signal.ssi_signo == SIGCHLD)
            continue;
        was_asked = true;
        /* The terminal sends Ctrl-C to the program too. A shell's background jobs ignore it. */
        if (!workload->has_ended && signal.ssi_signo == SIGINT && workload->ignores_interrupts)
            kill(workload->pid, SIGTERM);
        else if (!workload->has_ended && signal.ssi_code != SI_KERNEL)
            kill(workload->pid, (int)signal.ssi_signo);
    }
    return was_asked || workload->has_ended;
}

int workload_wait(struct workload *workload, bool was_asked_to_end)
{
    for (int next_signal = SIGTERM; !workload->has_ended;) {
        struct pollfd wanted = {workload->signals, POLLIN, 0};
        if (poll(&wanted, 1, was_asked_to_end ? GRACE_MS : -1) == 0) {
            kill(workload->pid, next_signal);
            next_signal = SIGKILL;
        }
        was_asked_to_end |= workload_check(workload);
    }
    return workload->status;
}

void workload_cleanup(struct workload *workload)
{
    close_cleanup(&workload->gate);
    if (workload->pid > 0 && !workload->has_started)
        waitpid(workload->pid, NULL, 0); /* the closed gate ends it */
    close_cleanup(&workload->signals);
}
