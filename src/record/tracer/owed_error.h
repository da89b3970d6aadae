/*
 * If a connection breaks after part of a transfer, the call returns that part, and the next one
 * gets the error. The call that Sonde adds for the rest of a cut transfer would use that error up,
 * or raise a SIGPIPE. This puts both right.
 */
#pragma once

#include "record/tracer/tracee.h"

/* The rest of `call` has failed with this negated errno. */
void owed_error_note(struct tracee *tracee, const struct thread_registers *call, int64_t error);
/* At each system call stop. They are needed while `owed.stops_left` is not 0. */
void owed_error_step(struct tracee *tracee, struct thread_registers *call);
/* The signal to deliver in place of this one. */
int owed_error_filter_signal(struct tracee *tracee, int signal);
