/* Samples without perf_event_open: a process of its own stops the threads and reads them. */
#pragma once

#include "record/samplers/sampler.h"

extern const struct sampler_type ptrace_sampler_type;
