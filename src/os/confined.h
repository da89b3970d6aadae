/* Runs code that cannot be trusted with its input. */
#pragma once

#include "base/error.h"

/*
 * Runs `job` in a copy of this process that has no files, can only compute, and is stopped after
 * some CPU time. Waits for it, however it ends: only shared mappings tell how far it got.
 */
struct error *run_confined(void (*job)(void *context), void *context, unsigned cpu_seconds);
