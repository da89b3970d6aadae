#include "capture/workload.h"

#include "base/clock.h"
#include "capture/region_filter.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CANNOT_RUN = 126, NOT_FOUND = 127, KILLED_BY_SIGNAL = 128, GRACE_MS = 3000 };

enum request { RUN, FILTER, FILTER_WITHOUT_PRIVILEGES };

/* What this process was started with, and has changed since. */
struct inheritance {
    bool is_known;
    sigset_t mask;
    sighandler_t on_child, on_broken_pipe, on_file_size;
    struct rlimit files;
};

/* An errno, with room for a descriptor. */
struct reply {
    int failure;
    struct iovec part;
    struct msghdr message;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
};

static void reply_init(struct reply *reply)
{
    *reply = (struct reply){.part = {&reply->failure, sizeof(reply->failure)},
                            .message = {.msg_iov = &reply->part,
                                        .msg_iovlen = 1,
                                        .msg_control = reply->rights,
                                        .msg_controllen = sizeof(reply->rights)}};
}

static void send_listener(int gate, bool may_drop_privileges)
{
    struct reply reply;
    reply_init(&reply);
    OWNED(close) int listener = region_filter_install(may_drop_privileges);
    reply.failure = listener < 0 ? errno : 0;
    struct cmsghdr *rights = (struct cmsghdr *)reply.rights;
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &listener, sizeof(listener));
    if (listener < 0)
        reply.message.msg_controllen = 0;
    sendmsg(gate, &reply.message, MSG_NOSIGNAL);
}

static _Noreturn void become_program(int gate, char **command, const struct inheritance *inherited)
{
    signal(SIGCHLD, inherited->on_child);
    signal(SIGPIPE, inherited->on_broken_pipe);
    signal(SIGXFSZ, inherited->on_file_size);
    sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
    for (char request; read(gate, &request, 1) == 1;) {
        if (request != RUN) {
            send_listener(gate, request == FILTER_WITHOUT_PRIVILEGES);
            continue;
        }
        setrlimit(RLIMIT_NOFILE, &inherited->files);
        execvp(command[0], command);
        int failure = errno;
        (void)!write(gate, &failure, sizeof(failure));
        break;
    }
    _exit(NOT_FOUND);
}

static const struct inheritance *take_over_signals(const sigset_t *ours)
{
    static struct inheritance inherited;
    if (inherited.is_known)
        return &inherited;
    inherited.is_known = true;
    sigprocmask(SIG_BLOCK, ours, &inherited.mask);
    inherited.on_child = signal(SIGCHLD, SIG_DFL); /* if ignored, the status would be lost */
    /* A full disk or a closed pipe must not end the recorder while the program runs. */
    inherited.on_file_size = signal(SIGXFSZ, SIG_IGN);
    inherited.on_broken_pipe = signal(SIGPIPE, SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &inherited.files);
    return &inherited;
}

struct error *workload_prepare(struct workload *workload, char **command)
{
    sigset_t ours;
    sigemptyset(&ours);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGCHLD, 0}; *number; number++)
        sigaddset(&ours, *number);
    const struct inheritance *inherited = take_over_signals(&ours);
    struct sigaction on_interrupt;
    sigaction(SIGINT, NULL, &on_interrupt);
    workload->ignores_interrupts = on_interrupt.sa_handler == SIG_IGN;
    workload->signals = signalfd(-1, &ours, SFD_CLOEXEC | SFD_NONBLOCK);
    if (workload->signals < 0)
        return error_errno("cannot wait for signals");
    if (!command)
        return NULL;

    workload->name = command[0];
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot prepare to run %s", command[0]);
    workload->gate = ends[0];
    OWNED(close) int far_end = ends[1];
    workload->pid = fork();
    if (workload->pid == 0) {
        close(workload->gate);
        become_program(far_end, command, inherited);
    }
    return workload->pid < 0 ? error_errno("cannot start %s", command[0]) : NULL;
}

int workload_install_filter(struct workload *workload, bool may_drop_privileges)
{
    struct reply reply;
    reply_init(&reply);
    char request = may_drop_privileges ? FILTER_WITHOUT_PRIVILEGES : FILTER;
    if (write(workload->gate, &request, 1) != 1 ||
        recvmsg(workload->gate, &reply.message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    int listener = -1;
    if (CMSG_FIRSTHDR(&reply.message))
        memcpy(&listener, CMSG_DATA((struct cmsghdr *)reply.rights), sizeof(listener));
    errno = reply.failure ?: EPIPE;
    return listener;
}

struct error *workload_start(struct workload *workload)
{
    int failure;
    if (workload->pid && write(workload->gate, &(char){RUN}, 1) == 1 &&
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
    if (workload->has_ended || !workload->pid)
        return;
    if (workload->has_traced_status)
        status = workload->traced_status;
    else if (workload->is_traced || waitpid(workload->pid, &status, WNOHANG) != workload->pid ||
             WIFSTOPPED(status))
        return;
    workload->has_ended = true;
    workload->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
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
        was_asked = workload->was_interrupted = true;
        if (workload->has_ended || !workload->pid)
            continue;
        /* The terminal sends Ctrl-C to the program too. A shell's background jobs ignore it. */
        if (signal.ssi_signo == SIGINT && workload->ignores_interrupts)
            kill(workload->pid, SIGTERM);
        else if (signal.ssi_code != SI_KERNEL)
            kill(workload->pid, (int)signal.ssi_signo);
    }
    return was_asked || workload->has_ended;
}

bool workload_await(struct workload *workload, uint64_t limit_ns)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), end = limit_ns ? now + limit_ns : INT64_MAX;
    for (; now < end; now = clock_ns(CLOCK_MONOTONIC)) {
        poll(&(struct pollfd){workload->signals, POLLIN, 0}, 1,
             (int)MIN(howmany(end - now, NS_PER_MS), INT_MAX));
        if (workload_check(workload))
            return true;
    }
    return false;
}

int workload_wait(struct workload *workload, bool was_asked_to_end)
{
    for (int next_signal = SIGTERM; workload->pid && !workload->has_ended;) {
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
