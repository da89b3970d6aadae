/* Records a program that it runs, or other targets, into the settings' sink. */
#pragma once

#include "record/writer/record_sink.h"

/*
 * Sets `*status` to the program's exit status once there is one, whether or not recording fails.
 * Call before starting threads: it takes over SIGINT, SIGTERM and SIGHUP, which end the recording.
 */
struct error *record_program(const struct record_settings *settings, struct record_summary *summary,
                             int *status);
