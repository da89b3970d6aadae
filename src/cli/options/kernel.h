/* The options that say where a kernel's debug data and sources are. */
#pragma once

#include "cli/command.h"
#include "store/kernel_files.h"

/* As `.children`. On ARGP_KEY_INIT, set state->child_inputs[0] to a zeroed struct kernel_places. */
extern const struct argp_child kernel_path_parsers[];

void kernel_paths_cleanup(struct kernel_paths *places);
