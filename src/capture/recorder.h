/* Runs a program and records it. */
#pragma once

#include "capture/scribe.h"

/* Sets `*status` to the program's exit status once there is one, whether or not recording fails. */
struct error *record_program(const struct record_settings *settings, struct record_summary *summary,
                             int *status);
