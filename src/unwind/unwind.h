/* Turns samples' stack dumps into call chains, a batch at a time, on several cores. */
#pragma once

#include "process/locate.h"

/* Deeper than a dump of 64 KB can be in practice, and short enough for one record. */
enum { MAX_FRAMES = 4000 };

struct unwind_job {
    struct record record;
    struct sample_record sample;
    struct thread *thread;
    /* The result, valid until the next run: the kernel's part, then the unwound one. */
    struct cursor chain;
    bool was_unwound;
    bool is_in_exec, awaits_start; /* as its process was at the time */
};

struct unwinder;

/* `arch` is the recording's, or NULL; it is borrowed. */
struct unwinder *unwinder_new(const char *arch, unsigned workers);
void unwinder_free(struct unwinder *unwinder);
/* Lets it read the JIT code of processes that still run. `read` returns how many bytes it got. */
void unwinder_read_live(struct unwinder *unwinder,
                        size_t (*read)(int tid, uint64_t address, void *bytes, size_t size));

/* Decodes a sample and finds its thread. False if the record is damaged. */
bool unwind_job_init(struct unwind_job *job, struct machine *machine, const struct record *record,
                     const struct event *event);
/* The machine must be as it was when the jobs were made. A job without a dump keeps its chain. */
void unwinder_run(struct unwinder *unwinder, struct unwind_job *jobs, size_t count);
/*
 * As chain_resolve, for a job that has been run. A chain of frame pointers first gets the callers
 * that the sample's registers show it to lack, and `chain` is set to that; it is valid until the
 * next call. Such a chain is also checked, unless `max_frames`, the kernel's limit on it, is 0.
 */
enum stack_end unwinder_resolve(struct unwinder *unwinder, struct machine *machine,
                                const struct unwind_job *job, size_t max_frames,
                                struct cursor *chain, chain_frames *frames);
