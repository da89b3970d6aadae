/* Samples a program without perf_event_open, and makes the records that the kernel would. */
#pragma once

#include "perfdata/header.h"
#include "record/regions/regions.h"
#include "record/settings/settings.h"

struct ptrace_sampler;

/*
 * Call before regions_start and workload_start. Adds its event, with one id, to `live`, and says
 * what it samples. It samples in a process of its own, from the program's exec, or at once for
 * tasks that are already running. All is borrowed.
 */
struct error *ptrace_sampler_open(const struct record_settings *settings, struct workload *workload,
                                  struct regions *regions, struct header *live,
                                  struct ptrace_sampler **result);
/* Readable when records should be taken soon: a file is to be pinned, or there are many. */
int ptrace_sampler_fd(const struct ptrace_sampler *sampler);
/* Appends the whole records that have come. */
void ptrace_sampler_take(struct ptrace_sampler *sampler, byte_vector *records);
/* Lets the program run on by itself. Records may remain to be taken. It may be called twice. */
void ptrace_sampler_stop(struct ptrace_sampler *sampler);
/* After the stop: whether part of the program ran untraced. */
bool ptrace_sampler_has_let_go(const struct ptrace_sampler *sampler);
void ptrace_sampler_free(struct ptrace_sampler *sampler);
DEFINE_CLEANUP(struct ptrace_sampler, ptrace_sampler_free)
