#include "record/workload/signal_relay.h"

#include "base/notes.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/parallel.h"
#include "os/promptness.h"
#include "record/tasks/running.h"
#include "record/workload/foreground.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

/* timeout(1) and systemd signal one process first, and the others a moment later. */
enum { GROUP_DELAY_MS = 20, TERMINAL_INTERVAL_MS = 50 };

void signal_relay_add_signals(sigset_t *set)
{
    static const int ordinary[] = {SIGHUP,  SIGINT, SIGQUIT,  SIGTERM,   SIGTSTP,  SIGUSR1, SIGUSR2,
                                   SIGALRM, SIGPWR, SIGWINCH, SIGURG,    SIGABRT,  SIGTRAP, SIGSYS,
                                   SIGXCPU, SIGIO,  SIGPROF,  SIGVTALRM, SIGSTKFLT};
    for (size_t i = 0; i < ARRAY_SIZE(ordinary); i++)
        sigaddset(set, ordinary[i]);
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++)
        sigaddset(set, signal);
}

static bool was_sent_to_group(const struct signal_relay *relay, int signal)
{
    if (!witness_has(&relay->witness, signal)) {
        poll(&(struct pollfd){relay->stop_request, POLLIN, 0}, 1, GROUP_DELAY_MS);
        if (!witness_has(&relay->witness, signal))
            return false;
    }
    /* Both end up with none pending, so that the next one is judged by itself. */
    while (signal_take_pending(signal) && witness_has(&relay->witness, signal))
        continue;
    return true;
}

static bool asks_to_end_or_stop(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM ||
           signal == SIGTSTP;
}

static bool would_kill(pid_t program, int signal)
{
    uint64_t expected = task_status_number(program, "SigCgt", 16) |
                        task_status_number(program, "SigBlk", 16) |
                        task_status_number(program, "SigIgn", 16);
    /* sigwait unblocks the signals that it waits for. */
    return signal != SIGWINCH && signal != SIGURG && !(expected & signal_bit(signal)) &&
           !task_awaits_signal(program);
}

/* Alone, the program would have led the job, so the job's signals are its own. */
static void pass_to_own_group(const struct signal_relay *relay, int signal)
{
    if (program_leads_own_group(relay->program))
        killpg(relay->program, signal);
}

static void pass_to_program(const struct signal_relay *relay, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    if (!asks_to_end_or_stop(signal) && (pid_t)info->ssi_pid == relay->program)
        return; /* it has told its parent something, as an X server does when it is ready */
    if (signal == SIGXCPU && info->ssi_code == SI_KERNEL)
        return; /* the CPU time is ours */
    if (!asks_to_end_or_stop(signal) && would_kill(relay->program, signal)) {
        note_tell(relay->notify,
                  "signal %d (%s) was not passed on, since it would kill %s (process %d)", signal,
                  strsignal(signal), relay->name, relay->program);
    } else if (info->ssi_code == SI_QUEUE) {
        union sigval value;
        memcpy(&value, &info->ssi_ptr, sizeof(value));
        sigqueue(relay->program, signal, value);
    } else {
        kill(relay->program, signal);
    }
}

static bool receive(struct signal_relay *relay, struct signalfd_siginfo *info)
{
    if (read(relay->signals, info, sizeof(*info)) != sizeof(*info))
        return false;
    relay->received |= signal_bit((int)info->ssi_signo);
    if (info->ssi_signo == SIGTSTP) {
        relay->suspend_asked_at = clock_ns(CLOCK_MONOTONIC);
        kill(getpid(), SIGCHLD);
    }
    return true;
}

static void *run(void *argument)
{
    struct signal_relay *relay = argument;
    ask_for_prompt_wakeups();
    struct pollfd wanted[] = {{relay->signals, POLLIN, 0}, {relay->stop_request, POLLIN, 0}};
    /* Nothing tells of a new group, or of a grandchild that stops. */
    int timeout = relay->terminal >= 0 && getpgrp() == getpid() ? TERMINAL_INTERVAL_MS : -1;
    while (poll(wanted, ARRAY_SIZE(wanted), timeout) < 0 || !wanted[1].revents) {
        LOCK_SCOPE(&relay->mutex);
        foreground_lend(relay->terminal, relay->program);
        struct signalfd_siginfo info;
        if (!receive(relay, &info))
            continue;
        if (was_sent_to_group(relay, (int)info.ssi_signo))
            pass_to_own_group(relay, (int)info.ssi_signo);
        else
            pass_to_program(relay, &info);
    }
    return NULL;
}

struct error *signal_relay_open(struct signal_relay *relay, pid_t program, char **command,
                                const sigset_t *signals, void (*notify)(const char *message))
{
    relay->program = program;
    relay->name = command[0];
    relay->notify = notify;
    relay->signals = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    relay->stop_request = eventfd(0, EFD_CLOEXEC);
    if (relay->signals < 0 || relay->stop_request < 0)
        return error_errno("cannot wait for signals");
    /* Whoever keeps SIGTSTP for itself uses the terminal too. */
    relay->terminal = sigismember(signals, SIGTSTP) ? foreground_open_terminal() : -1;
    return witness_start(&relay->witness, program, command);
}

void signal_relay_start(struct signal_relay *relay)
{
    relay->thread = thread_start(run, relay);
    relay->is_running = true;
}

void signal_relay_stop(struct signal_relay *relay)
{
    if (!relay->is_running)
        return;
    eventfd_write(relay->stop_request, 1);
    pthread_join(relay->thread, NULL);
    relay->is_running = false;
    for (struct signalfd_siginfo info; receive(relay, &info);)
        continue;
}

void signal_relay_cleanup(struct signal_relay *relay)
{
    witness_end(&relay->witness);
    signal_relay_stop(relay);
    helper_process_finish(&relay->witness);
    close_cleanup(&relay->terminal);
    close_cleanup(&relay->signals);
    close_cleanup(&relay->stop_request);
}
