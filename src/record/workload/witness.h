/*
 * The kernel does not tell whether a signal was sent to one process or to its whole group. So this
 * idle process stays in the group, and a signal that it has too has reached the program.
 */
#pragma once

#include "os/helper_process.h"

/* The first argument of a Sonde that is to be a witness. */
#define WITNESS_FLAG "--witness"

/* `command` is the program's, within our own command line. */
struct error *witness_start(struct helper_process *witness, pid_t program, char **command);
/* It then has none of that kind pending. */
bool witness_has(const struct helper_process *witness, int signal);
/* Call around a stop of Sonde. Meanwhile the witness continues it if the program goes on. */
void witness_note_stop(const struct helper_process *witness, bool is_stopping);
void witness_end(struct helper_process *witness);

/* Runs the witness of the program with this pid. */
_Noreturn void witness_main(const char *program);
