/*
 * Knows which system call a stopped arm64 thread is in.
 *
 * The kernel tells that only at the start and the end of a call. Before any other stop it has
 * forgotten the number, put the result over the first argument in x0, and moved the thread back to
 * its svc instruction if the call is to restart. So the call is followed from those two stops where
 * the thread makes them, and otherwise read off its code.
 */
#pragma once

#include "record/tracer/tracee.h"

#define SVC_INSTRUCTION 0xd4000001
enum { INSTRUCTION_SIZE = 4, CALL_NUMBER_REGISTER = 8 };

/* `all` are its registers at this stop. */
void arm64_calls_note_stop(struct tracee *tracee, enum stop_kind kind,
                           const struct user_regs_struct *all);
/* Before it goes on with this signal. True if its calls must be seen from now on. */
bool arm64_calls_note_resumption(struct tracee *tracee, int signal);

/* Sets the fields of `registers` that are about the call, and `ip`. */
void arm64_calls_describe(const struct tracee *tracee, struct thread_registers *registers);
/* The other way round: gives the thread what those fields say. */
void arm64_calls_apply(struct tracee *tracee, const struct thread_registers *registers);
