/*
 * A ptrace stop acts on a system call as a signal does. Most calls restart by themselves; this
 * completes those that would fail with EINTR, or transfer less than they were asked to.
 */
#pragma once

#include "record/tracer/tracee.h"

/*
 * At a stop on the way out of the kernel. `signal` is about to be delivered, or 0. `began_at` is
 * no earlier than the start of the call, so that no timeout ends early. False if the call was cut
 * and cannot be completed.
 */
bool syscall_restart(struct tracee *tracee, int signal, uint64_t began_at);
/* At the system call stops that are needed while the stage is not CALL_WHOLE. */
void syscall_restart_step(struct tracee *tracee, struct thread_registers *registers);
/* Whether a restarted call has outlasted its timeout. A stop then ends it. */
bool syscall_restart_is_overdue(const struct tracee *tracee, uint64_t now);
/* Whether another stop would undo the call's work again, so that it might never finish. */
bool syscall_restart_is_starting_over(const struct tracee *tracee);
/* Whether part of a transfer is done, so that only a tracer can add up the result. */
bool syscall_restart_is_completing(const struct tracee *tracee);
/* After syscall_restart, if the tracee will be let go instead. */
void syscall_restart_abandon(struct tracee *tracee);

/* Whether the thread is in a call that does little but sleep. */
bool call_is_waiting(const struct thread_registers *registers);
/* Whether it is in a brief call that hands its CPU to any thread that is due, such as ours. */
bool call_offers_cpu(const struct thread_registers *registers);
