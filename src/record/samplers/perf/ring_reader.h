/* The recorder's first thread: it empties the rings quickly, and hands their records on. */
#pragma once

#include "record/offcpu/peeker.h"
#include "record/writer/record_writer.h"
#include "record/samplers/perf/whole_cpus.h"

/* The latest reading of a process's maps while it ran. Its records have the time `from`. */
struct reread {
    int32_t pid;
    uint64_t from, until;
    bool has_changed; /* it mapped code meanwhile, so the reading may be ahead of its samples */
};

/* Zero-initialised, then started. */
struct ring_reader {
    struct event_set *sampler;
    struct ptrace_sampler *ptrace; /* if set, the sampler has only its header */
    struct record_writer *writer;
    struct build_id vdso;
    byte_vector batch;
    byte_vector backlog; /* mappings that have left their ring, and are still to be identified */
    uint64_t submitted_at, drained_at;
    uint8_t *scratch;

    bool follows_tasks; /* otherwise whole CPUs are the target, and `family` stays empty */
    struct family family;
    struct whole_cpus whole_cpus;
    uint64_t started_at; /* on CLOCK_BOOTTIME */

    struct record_losses losses;
    uint64_t unreported_drops;
    uint64_t side_losses_in_rings, side_losses_told;
    bool lacks_mappings; /* since records of them were lost */
    uint64_t found_mappings_at, rereads_after;
    struct reread reread;

    const struct event *clock; /* the first that was asked for, or NULL */
    uint64_t sampled_time;
    uint64_t setuid_programs; /* that could not be followed */

    struct peeker peeker; /* it has no event unless stacks of waits are wanted */
    bool peeks_at_every_wait;

    struct regions *regions; /* set by the owner */
    pthread_mutex_t marks_mutex;
    byte_vector marks;
    uint64_t complete_until;
};

/* Also asks the scheduler to run the calling thread promptly. */
void ring_reader_start(struct ring_reader *reader, const struct record_settings *settings,
                       struct event_set *sampler, struct ptrace_sampler *ptrace,
                       struct record_writer *writer);
/* A mark_handler, for any thread. */
void ring_reader_take_mark(void *context, const struct mark_record *mark, uint64_t time);
/* Opens the mapped file while its process still lives, and adds a missing build-id. */
void ring_reader_identify(struct ring_reader *reader, struct mapping_record *mapping);
/* Into the batch, which is not yet handed on. */
void ring_reader_empty_rings(struct ring_reader *reader);
/* Tells the record writer that mappings count again. The caller goes on to describe every process.
 */
void ring_reader_found_mappings(struct ring_reader *reader);

/* Waits for records, for one of two descriptors, or at most until `deadline`; then takes them. */
void ring_reader_step(struct ring_reader *reader, const int other_fds[static 2], uint64_t deadline);
/* Stops the events and takes the last records. */
void ring_reader_finish(struct ring_reader *reader);
void ring_reader_cleanup(struct ring_reader *reader);

static inline const struct perf_event_attr *ring_reader_attr(const struct ring_reader *reader)
{
    return &reader->sampler->live.events.items[0]->attr;
}
