/* -p, -t, -a, -C, -G and --duration, for the commands that measure. */
#pragma once

#include "cli/command.h"
#include "record/tasks/targets.h"

/*
 * An argp child, whose input is a `struct targets`: set state->child_inputs[N] on ARGP_KEY_INIT.
 * The targets are complete by the parent's ARGP_KEY_END. Call targets_check after parsing.
 */
extern const struct argp target_parser;
