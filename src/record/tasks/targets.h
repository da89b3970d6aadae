/* What to measure, when that is not just a program that Sonde starts. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* Zero-initialised: only the program that Sonde starts. */
struct targets {
    u32_vector pids, tids;
    bool is_system_wide; /* -a, or -C or -G without -p and -t */
    u32_vector cpus;     /* -C, sorted; empty: all */
    const char *cgroup;
    uint64_t duration_ns; /* 0: no limit */
};

static inline bool targets_has_tasks(const struct targets *targets)
{
    return targets->pids.count || targets->tids.count;
}

/* If so, a command only says how long to measure, and events must be enabled by ioctl. */
static inline bool targets_are_given(const struct targets *targets)
{
    return targets->is_system_wide || targets_has_tasks(targets);
}

/* One value for the pid argument of perf_event_open. Open it with event_open_on. */
struct target {
    int pid, tid;  /* both -1 for whole CPUs */
    int cgroup_fd; /* -1 if none; valid during the callback */
    bool inherits; /* set attr.inherit to this */
};

struct attacher {
    /* Opens all events on one target. A thread that has gone (ESRCH) is no error: skip it. */
    struct error *(*open)(void *context, const struct target *target);
    /* Closes all that `open` has opened, before another try. */
    void (*close_all)(void *context);
    void *context;
    /* If set, the descendants of the processes are opened too, but for these and theirs. */
    const u32_vector *skipped_children;
};

/*
 * Calls `open` for each thread of the given tasks, or once for whole CPUs, or else once for
 * `program`. A thread that starts meanwhile may or may not have inherited events, so then all are
 * closed and opened again. The callbacks may run on another thread, while this one waits.
 * Raises the open-file limit: call it after the program has been forked.
 */
struct error *targets_attach(const struct targets *targets, int program,
                             const struct attacher *attacher, string_vector *notes);

/* The CPUs of -C, or all that are online. */
void targets_cpus(const struct targets *targets, u32_vector *cpus);
/* A tid to try events on with event_spec_settle: -1 for whole CPUs. */
int targets_sample_task(const struct targets *targets, int program);
/* Fails if a task, CPU or cgroup does not exist. */
struct error *targets_check(const struct targets *targets);
/* Whether tasks were given and all have ended. Ask every TARGETS_POLL_MS. */
bool targets_have_ended(const struct targets *targets);
enum { TARGETS_POLL_MS = 50 };
void targets_cleanup(struct targets *targets);

void raise_open_file_limit(void);
