#include "capture/cut_call.h"

#include "base/clock.h"
#include "capture/file_setting.h"
#include "capture/running.h"
#include "capture/short_transfer.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that is to start again. */
enum { RESTART_IF_ALLOWED = -512, RESTART_UNLESS_HANDLED = -514, RESTART_BY_OTHER_CALL = -516 };
/* Since Linux 6.12 and 6.13: an absolute timeout, and one that lies in registered memory. */
enum { RING_HAS_OTHER_TIMEOUT = 1 << 5 | 1 << 6 };

static const struct timed_call {
    int number;
    enum { IN_MILLISECONDS, IN_TIMESPEC, IN_RING_ARGUMENT } form;
    int argument;
} timed_calls[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, IN_MILLISECONDS, 3},  {SYS_poll, IN_MILLISECONDS, 2},
#endif
    {SYS_epoll_pwait, IN_MILLISECONDS, 3}, {SYS_epoll_pwait2, IN_TIMESPEC, 3},
    {SYS_rt_sigtimedwait, IN_TIMESPEC, 2}, {SYS_semtimedop, IN_TIMESPEC, 3},
    {SYS_io_getevents, IN_TIMESPEC, 4},    {SYS_io_pgetevents, IN_TIMESPEC, 4},
    {SYS_nanosleep, IN_TIMESPEC, 0},       {SYS_clock_nanosleep, IN_TIMESPEC, 2},
    {SYS_futex, IN_TIMESPEC, 3},           {SYS_io_uring_enter, IN_RING_ARGUMENT, 4},
};

/* NULL unless it has a timeout that counts from its start. */
static const struct timed_call *timed_call(const struct thread_registers *call)
{
    const uint64_t *arguments = call->arguments;
    if ((call->call == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT) ||
        (call->call == SYS_clock_nanosleep && arguments[1] & TIMER_ABSTIME) ||
        (call->call == SYS_io_uring_enter &&
         (arguments[3] & (IORING_ENTER_EXT_ARG | RING_HAS_OTHER_TIMEOUT)) != IORING_ENTER_EXT_ARG))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(timed_calls); i++)
        if (timed_calls[i].number == call->call)
            return &timed_calls[i];
    return NULL;
}

bool call_is_waiting(const struct thread_registers *registers)
{
    switch (registers->call) {
    case SYS_futex:
        return (registers->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ||
               (registers->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_wait4:
    case SYS_waitid:
        return true;
    default:
        return false;
    }
}

bool call_offers_cpu(const struct thread_registers *registers)
{
    return registers->call == SYS_clock_gettime || registers->call == SYS_getrusage ||
           registers->call == SYS_times;
}

static bool has_handler(const struct tracee *tracee, int signal)
{
    return signal && task_status_number(tracee->tid, "SigCgt", 16) >> (signal - 1) & 1;
}

static bool has_failed_by_stop(const struct tracee *tracee, const struct thread_registers *call)
{
    switch (call->result) {
    case -EINTR:
        return call->call != SYS_close; /* its descriptor is gone all the same */
    case -EAGAIN:
        return call->call == SYS_bpf && call->arguments[0] == BPF_PROG_LOAD;
    case RESTART_UNLESS_HANDLED: /* the kernel would give it its whole timeout again */
        return call->call == SYS_io_pgetevents;
    case RESTART_BY_OTHER_CALL: /* by restart_syscall, which the program's filter may not know */
        return call->call != SYS_restart_syscall && tracee_has_own_filter(tracee);
    default:
        return false;
    }
}

static enum shortness judge(struct tracee *tracee, const struct thread_registers *call)
{
    if (call->call < 0 || tracee_is_rewound(tracee, call))
        return TRANSFER_WHOLE;
    if (call->result >= 0)
        return short_transfer_judge(tracee, call);
    return has_failed_by_stop(tracee, call) ? TRANSFER_SHORT : TRANSFER_WHOLE;
}

/* SO_RCVTIMEO or SO_SNDTIMEO, as far as it applies to the call; else 0. */
static uint64_t socket_timeout(struct tracee *tracee, const struct thread_registers *call)
{
    switch (call->call) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
        return file_setting_get(tracee, call, RECEIVE_TIMEOUT);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_connect:
        return file_setting_get(tracee, call, SEND_TIMEOUT);
    default:
        return 0;
    }
}

bool cut_call_is_overdue(const struct tracee *tracee, uint64_t now)
{
    return tracee->cut.stage == CALL_RESTARTED && tracee->cut.deadline &&
           now >= tracee->cut.deadline;
}

static bool is_same_call(const struct thread_registers *a, const struct thread_registers *b)
{
    return a->call == b->call && a->ip == b->ip && a->sp == b->sp;
}

bool cut_call_mend(struct tracee *tracee, int signal, uint64_t began_at)
{
    struct cut_call *cut = &tracee->cut;
    if (cut->stage == CALL_WILL_RESTART) /* it has not run since, so decide afresh */
        tracee_set_registers(tracee, &cut->when_cut);
    struct thread_registers registers;
    if (!tracee_get_registers(tracee, &registers))
        return true;
    if (cut->stage != CALL_WHOLE && is_same_call(&registers, &cut->when_cut))
        began_at = cut->began_at;
    else
        tracee->settings = (struct file_settings){0};
    cut->stage = CALL_WHOLE;
    tracee->settings.is_wanted = false;
    enum shortness shortness = judge(tracee, &registers);
    if ((shortness == TRANSFER_WHOLE && !tracee->settings.is_wanted) || has_handler(tracee, signal))
        return true;
    if (shortness == TRANSFER_BEYOND_REPAIR)
        return false;
    uint64_t timeout = socket_timeout(tracee, &registers);
    if (!timeout || clock_ns(CLOCK_MONOTONIC) < began_at + timeout) {
        *cut = (struct cut_call){CALL_WILL_RESTART, registers, began_at,
                                 .deadline = timeout ? began_at + timeout : 0};
        registers.result = RESTART_UNLESS_HANDLED;
    } else if (registers.result < 0) {
        registers.result = registers.call == SYS_connect ? -EINPROGRESS : -EAGAIN;
    }
    tracee_set_registers(tracee, &registers);
    return true;
}

static bool starts_over(const struct cut_call *cut)
{
    return cut->when_cut.result <= 0 || short_transfer_only_looks(&cut->when_cut);
}

bool cut_call_is_starting_over(const struct tracee *tracee)
{
    const struct cut_call *cut = &tracee->cut;
    return (cut->stage == CALL_WILL_RESTART || cut->stage == CALL_RESTARTED) && starts_over(cut);
}

bool cut_call_is_completing(const struct tracee *tracee)
{
    return tracee->cut.stage != CALL_WHOLE && !starts_over(&tracee->cut);
}

void cut_call_abandon(struct tracee *tracee)
{
    /* Unwatched, a wait can start over but a transfer cannot. */
    if (tracee->cut.stage == CALL_WILL_RESTART && !starts_over(&tracee->cut))
        tracee_set_registers(tracee, &tracee->cut.when_cut);
}

/* The address of a copy that is shorter by `passed`, or else of the timespec itself. */
static uint64_t shorter_timespec(const struct tracee *tracee, struct thread_registers *call,
                                 uint64_t address, uint64_t passed)
{
    uint64_t words[2];
    if (!address || !tracee_read_words(tracee, call->has_32bit_time, address, words, 2) ||
        words[0] > INT32_MAX)
        return address;
    uint64_t whole = words[0] * NS_PER_S + (uint32_t)words[1], left = whole - MIN(whole, passed);
    uint64_t shorter[] = {left / NS_PER_S, left % NS_PER_S};
    return tracee_place_words(tracee, call, call->has_32bit_time, shorter, 2) ?: address;
}

static void shorten_timeout(const struct tracee *tracee, struct thread_registers *call)
{
    enum { RING_TIMEOUT = 2, RING_WORDS }; /* of struct io_uring_getevents_arg */
    const struct timed_call *timed = timed_call(call);
    if (!timed)
        return;
    uint64_t passed = clock_ns(CLOCK_MONOTONIC) - tracee->cut.began_at, ring[RING_WORDS];
    uint64_t *argument = &call->arguments[timed->argument];
    if ((call->call == SYS_nanosleep || call->call == SYS_clock_nanosleep) && argument[1]) {
        *argument = argument[1]; /* there the kernel has left the time that remains */
    } else if (timed->form == IN_TIMESPEC) {
        *argument = shorter_timespec(tracee, call, *argument, passed);
    } else if (timed->form == IN_MILLISECONDS && (int32_t)*argument > 0) {
        *argument = (uint32_t)*argument - MIN((uint32_t)*argument, passed / NS_PER_MS);
    } else if (timed->form == IN_RING_ARGUMENT &&
               tracee_read_words(tracee, false, *argument, ring, RING_WORDS)) {
        ring[RING_TIMEOUT] = shorter_timespec(tracee, call, ring[RING_TIMEOUT], passed);
        *argument = tracee_place_words(tracee, call, false, ring, RING_WORDS) ?: *argument;
    }
}

static void on_restart(struct tracee *tracee, struct thread_registers *call)
{
    struct cut_call *cut = &tracee->cut;
    if (tracee->settings.is_wanted) {
        file_setting_ask(tracee, call);
        cut->stage = CALL_REPLACED;
        return;
    }
    if (!starts_over(cut)) {
        struct rest_of_call rest = short_transfer_continue(tracee, &cut->when_cut, call);
        cut->adds_result = rest.adds_result;
        cut->piece_size = rest.piece_size;
    }
    shorten_timeout(tracee, call);
    cut->stage = CALL_RESTARTED;
    tracee_set_registers(tracee, call);
}

static void on_return(struct tracee *tracee, int64_t result)
{
    struct cut_call *cut = &tracee->cut;
    struct thread_registers call = cut->when_cut;
    bool was_cut_again =
        result == -EINTR || (result <= RESTART_IF_ALLOWED && result >= RESTART_BY_OTHER_CALL);
    if (starts_over(cut)) {
        /* A connect that runs out of time says so in other words the second time. */
        call.result = call.call == SYS_connect && result == -EALREADY ? -EINPROGRESS : result;
    } else {
        call.result += cut->adds_result ? MAX(result, 0) : 0;
        /* That stop goes on with the rest. recvmmsg keeps its interruption for the next call. */
        if (was_cut_again || (cut->piece_size && (uint64_t)result == cut->piece_size))
            tracee_interrupt(tracee);
    }
    /* If it was cut again, the next stop must still know when it began. */
    cut->stage = was_cut_again ? CALL_RETURNED : CALL_WHOLE;
    tracee_set_registers(tracee, &call);
}

/* The thread stops again as it did when the call was cut, and is then judged with the answer. */
static void on_answer(struct tracee *tracee, const struct thread_registers *returned)
{
    file_setting_take_answer(tracee, returned);
    tracee->cut.stage = CALL_RETURNED;
    tracee_set_registers(tracee, &tracee->cut.when_cut);
    tracee_interrupt(tracee);
}

void cut_call_step(struct tracee *tracee, struct thread_registers *registers)
{
    struct cut_call *cut = &tracee->cut;
    if (cut->stage == CALL_WILL_RESTART && is_same_call(registers, &cut->when_cut))
        on_restart(tracee, registers);
    else if (cut->stage == CALL_RESTARTED && is_same_call(registers, &cut->when_cut))
        on_return(tracee, registers->result);
    else if (cut->stage == CALL_REPLACED)
        on_answer(tracee, registers);
    else
        cut->stage = CALL_WHOLE;
}
