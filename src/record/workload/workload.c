#include "record/workload/workload.h"

#include "base/notes.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/parallel.h"
#include "record/tasks/running.h"
#include "record/workload/foreground.h"
#include "record/workload/seccomp_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CANNOT_RUN = 126, NOT_FOUND = 127, KILLED_BY_SIGNAL = 128 };
/* A program may put its terminal in order before it obeys Ctrl-Z. */
#define SUSPEND_PATIENCE (5 * NS_PER_S)
#define QUIET_WAIT (2 * NS_PER_S)

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static atomic_bool is_asked_to_stop;

enum workload_request { RUN, FILTER, FILTER_WITHOUT_PRIVILEGES };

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
    /* The tracer is no ancestor of the program, which Yama would otherwise demand. */
    prctl(PR_SET_PTRACER, getppid());
    (void)!write(gate, "", 1);
    signal(SIGCHLD, inherited->on_child);
    signal(SIGPIPE, inherited->on_broken_pipe);
    signal(SIGXFSZ, inherited->on_file_size);
    sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
    for (char request; read(gate, &request, 1) == 1;) {
        if (request != RUN) {
            send_listener(gate, request == FILTER_WITHOUT_PRIVILEGES);
            continue;
        }
        prctl(PR_SET_PTRACER, 0);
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

static bool is_ignored(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static struct error *open_signals(struct workload *workload, const sigset_t *signals)
{
    workload->signals = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return workload->signals < 0 ? error_errno("cannot wait for signals") : NULL;
}

/* A script's background job ignores SIGINT, but `kill -INT` is the usual way to end a profiler. */
static struct error *prepare_without_program(struct workload *workload)
{
    sigset_t ours = signal_set_of(SIGCHLD);
    for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
        if (ending_signals[i] == SIGINT || !is_ignored(ending_signals[i]))
            sigaddset(&ours, ending_signals[i]);
    take_over_signals(&ours);
    return open_signals(workload, &ours);
}

struct error *workload_prepare(struct workload *workload, char **command)
{
    if (!command)
        return prepare_without_program(workload);
    sigset_t of_child = signal_set_of(SIGCHLD), relayed, ours;
    sigemptyset(&relayed);
    signal_relay_add_signals(&relayed);
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (workload->reserved_signals & signal_bit(signal))
            sigdelset(&relayed, signal);
    sigorset(&ours, &of_child, &relayed);
    sigaddset(&ours, SIGCONT);
    /* Under `stty tostop`, a message of ours would stop the job. */
    if (!(workload->reserved_signals & signal_bit(SIGTSTP)))
        sigaddset(&ours, SIGTTOU);
    const struct inheritance *inherited = take_over_signals(&ours);
    TRY(open_signals(workload, &of_child));

    workload->command = command;
    workload->name = command[0];
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot prepare to run %s", command[0]);
    workload->gate = ends[0];
    workload->pid = fork();
    if (workload->pid == 0) {
        close(workload->gate);
        become_program(ends[1], command, inherited);
    }
    close(ends[1]);
    if (workload->pid < 0)
        return error_errno("cannot start %s", command[0]);
    TRY(signal_relay_open(&workload->relay, workload->pid, command, &relayed, workload->notify));
    (void)!read(workload->gate, &(char){0}, 1);
    return NULL;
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
    if (workload->pid)
        signal_relay_start(&workload->relay);
    return NULL;
}

void workload_release_descriptors(const struct workload *workload)
{
    OWNED(strings) string_vector names = {0};
    OWNED(close) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (workload->pid && nothing >= 0)
        directory_list("/proc/self/fd", &names);
    vector_each(name, &names) {
        int fd = (int)strtol(*name, NULL, 10);
        if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0) /* all of ours close on exec */
            dup2(nothing, fd);
    }
}

/* The key that has ended the program was meant for the rest of the pipeline too. */
static void take_terminal_back(struct workload *workload)
{
    int cause = workload->fatal_signal;
    if (!foreground_is_lent(workload->relay.terminal, workload->pid))
        return;
    foreground_take_back(workload->relay.terminal);
    workload->was_interrupted |= cause == SIGINT;
    if (cause == SIGINT || cause == SIGQUIT)
        killpg(getpgrp(), cause);
}

static void reap(struct workload *workload)
{
    int status = 0;
    signal_relay_stop(&workload->relay);
    waitpid(workload->pid, &status, 0);
    workload->has_ended = true;
    workload->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    workload->status =
        WIFSIGNALED(status) ? KILLED_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    uint64_t requests = (is_ignored(SIGINT) ? 0 : signal_bit(SIGINT)) | signal_bit(SIGTERM) |
                        (workload->fatal_signal ? signal_bit(workload->fatal_signal) : 0);
    workload->was_interrupted |= (workload->relay.received & requests) != 0;
    take_terminal_back(workload);
}

/* The signal that keeps it stopped, or 0. */
static int stopping_signal(const struct workload *workload)
{
    siginfo_t change = {0};
    waitid(P_PID, (id_t)workload->pid, &change, WSTOPPED | WNOHANG | WNOWAIT);
    return change.si_pid ? change.si_status : 0;
}

/* A shell sees only Sonde, which must therefore stop when the program does, and no sooner. */
static void suspend_with_program(struct workload *workload)
{
    int cause = stopping_signal(workload);
    uint64_t asked_at = workload->relay.suspend_asked_at;
    bool was_asked = asked_at && clock_ns(CLOCK_MONOTONIC) < asked_at + SUSPEND_PATIENCE;
    if (!cause || !(was_asked || workload->relay.terminal >= 0))
        return;
    /* SIGCONT takes the witness's SIGTSTP away, so the relay must not be in the middle of one. */
    LOCK_SCOPE(&workload->relay.mutex);
    if (foreground_lend(workload->relay.terminal, workload->pid))
        return;
    workload->relay.suspend_asked_at = 0;
    sigset_t suspend = signal_set_of(SIGTSTP);
    pid_t job = foreground_is_lent(workload->relay.terminal, workload->pid) ? -getpgrp() : getpid();
    /* It is sent while blocked, so that a SIGCONT from here on cancels it. */
    kill(job, SIGTSTP);
    if (!stopping_signal(workload))
        kill(job, SIGCONT);
    witness_note_stop(&workload->relay.witness, true);
    pthread_sigmask(SIG_UNBLOCK, &suspend, NULL);
    pthread_sigmask(SIG_BLOCK, &suspend, NULL);
    witness_note_stop(&workload->relay.witness, false);
    /* The SIGCONT that woke us was for the program. A later SIGTSTP would have cancelled it. */
    if (stopping_signal(workload) && signal_take_pending(SIGCONT))
        kill(getpgid(workload->pid) == workload->pid ? -workload->pid : workload->pid, SIGCONT);
}

/* As the first process of a container, the program would have been given them. */
static void reap_orphans(const struct workload *workload)
{
    OWNED(vector) u32_vector children = {0};
    process_children(getpid(), &children);
    vector_each(child, &children)
        if ((pid_t)*child != workload->pid && !is_helper_process((pid_t)*child))
            waitpid((pid_t)*child, NULL, WNOHANG);
}

static void check_program(struct workload *workload)
{
    if (getpid() == 1)
        reap_orphans(workload);
    siginfo_t change = {0};
    waitid(P_PID, (id_t)workload->pid, &change, WEXITED | WNOHANG | WNOWAIT);
    if (change.si_pid)
        reap(workload);
    else
        suspend_with_program(workload);
}

bool workload_check(struct workload *workload)
{
    for (struct signalfd_siginfo signal;
         read(workload->signals, &signal, sizeof(signal)) == sizeof(signal);) {
        int number = (int)signal.ssi_signo;
        if (number != SIGCHLD)
            workload->must_stop |= signal.ssi_code != SI_KERNEL || !is_ignored(number);
        else if (workload->pid && !workload->has_ended)
            check_program(workload);
    }
    workload->must_stop |= is_asked_to_stop;
    workload->was_interrupted |= workload->must_stop;
    return workload->must_stop || workload->has_ended;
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

void workload_ask_to_stop(void)
{
    is_asked_to_stop = true;
    kill(getpid(), SIGCHLD);
}

bool workload_interrupt_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
        if (sigismember(&pending, ending_signals[i]) && !is_ignored(ending_signals[i]))
            return true;
    return false;
}

static void wait_until(struct workload *workload, uint64_t end)
{
    for (uint64_t now;
         workload->pid && !workload->has_ended && (now = clock_ns(CLOCK_MONOTONIC)) < end;)
        workload_await(workload, MIN(end - now, NS_PER_S));
}

int workload_wait(struct workload *workload)
{
    if (workload->has_started)
        wait_until(workload, UINT64_MAX);
    if (workload->was_cut_short && (!workload->fatal_signal || workload->fatal_signal == SIGTERM))
        return 0;
    return workload->fatal_signal ? -workload->fatal_signal : workload->status;
}

int workload_terminate(struct workload *workload)
{
    workload_check(workload);
    if (!workload->pid || !workload->has_started || workload->has_ended)
        return workload_wait(workload);
    kill(workload->pid, SIGTERM);
    workload->was_cut_short = !workload->must_stop;
    wait_until(workload, clock_ns(CLOCK_MONOTONIC) + QUIET_WAIT);
    if (!workload->has_ended)
        note_tell(workload->notify,
                  "measuring is over; waiting for %s (process %d) to end after SIGTERM",
                  workload->name, workload->pid);
    return workload_wait(workload);
}

void workload_cleanup(struct workload *workload)
{
    shutdown(workload->gate, SHUT_RDWR);
    close_cleanup(&workload->gate);
    if (workload->pid > 0 && !workload->has_started)
        waitpid(workload->pid, NULL, 0); /* the closed gate ends it */
    signal_relay_cleanup(&workload->relay);
    close_cleanup(&workload->signals);
}
