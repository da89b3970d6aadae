/*
 * Turns records, in time order, into samples for a sink. It applies the records of threads,
 * mappings and marks, and unwinds the samples between two such records together. The recorder and
 * every reader of a file use it. For one thread.
 */
#pragma once

#include "perfdata/reader.h"
#include "pipeline/sink.h"
#include "process/branch_stack.h"
#include "process/marks.h"
#include "unwind/unwind.h"

/* How the pipeline's owner takes part. Each may be NULL. */
struct pipeline_hooks {
    void *context;
    /* Sees each sample as it comes, before it is unwound. False drops it. */
    bool (*admit)(void *context, struct sample_record *fields);
    /* Sees it again just before the sink, and may call pipeline_resolve_stack. False drops it. */
    bool (*select)(void *context, const struct sample *sample);
    bool selects_by_callers;
    /* Sees each other record as it comes, which may be ahead of earlier samples. */
    void (*inspect)(void *context, const struct record *record, const struct event *event,
                    uint64_t time);
};

/* All is borrowed. */
struct pipeline_setup {
    const struct header *header;
    /* Without a machine, only the hooks `admit` and `inspect` are of use. */
    struct machine *machine;
    struct marks *marks;
    struct branch_checker *branch_checker; /* needed if the sink wants branches */
    struct unwinder *unwinder;             /* needed if any sample is admitted */
    /* While recording, the most frames that the kernel puts in a chain. A file tells its own. */
    size_t max_kernel_frames;
    struct pipeline_hooks hooks;
    struct sink sink;
};

typedef void progress_hook(uint64_t done, uint64_t total);

struct pipeline;

struct pipeline *pipeline_new(const struct pipeline_setup *setup);
void pipeline_free(struct pipeline *pipeline);
DEFINE_CLEANUP(struct pipeline, pipeline_free)

/* A sample's bytes must last until the next flush. */
void pipeline_take(struct pipeline *pipeline, const struct record *record,
                   const struct event *event, uint64_t time);
/* Hands over the samples that wait to be unwound. */
void pipeline_flush(struct pipeline *pipeline);
/* Takes all of a recording. `progress` may be NULL. */
void pipeline_read(struct pipeline *pipeline, struct reader *reader, progress_hook *progress);

/* For the hook `select`: gives the sample its stack. */
void pipeline_resolve_stack(struct pipeline *pipeline);
/* For a sample that was made without a record: sets its thread and region, and locates it. */
void pipeline_complete(struct pipeline *pipeline, struct sample *sample, struct stack *stack);
/* How many samples were too short for their event. */
uint64_t pipeline_damaged_samples(const struct pipeline *pipeline);
