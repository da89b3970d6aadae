/* Samples counted by distinct stack. Everything is an id that counts from 1; 0 means none. */
#pragma once

#include "profile/input/replay.h"
#include "profile/model/flow.h"

struct weight {
    uint64_t samples, period;
};

static inline void weight_add(struct weight *sum, struct weight more)
{
    sum->samples += more.samples;
    sum->period += more.period;
}

/* The root of every stack that is not whole. Its location is in no module. */
enum { TRUNCATED_FRAME = 1 };

/* A stack is a frame called from a shorter stack, which has a lower id. */
struct stack_node {
    uint32_t caller, frame;
};

/* Where and by whom a sample was taken. What is not kept is 0. */
struct context {
    uint32_t event; /* an index in `events` */
    uint32_t comm;  /* an id in `comms` */
    int32_t pid, tid, cpu;
    uint32_t state;        /* an enum thread_state */
    uint32_t region, file; /* ids in `regions` and `files` */
    uint32_t time_slice;   /* counted from the first sample */
    /* When branches are counted: the source's frame id, and the rest of the entry. */
    uint32_t branch_from;
    uint16_t branch_cycles;
    uint8_t branch_prediction, branch_type, branch_privilege, branch_in_transaction,
        branch_is_abort, branch_speculation;
};

struct bucket {
    uint32_t context, stack;
    struct weight weight;
};

struct profile_event {
    const struct event *event;
    struct weight weight;
    struct weight hidden; /* by filters on rows; a report's shares are of both */
    uint64_t period_by_end[STACK_END_KINDS];
    bool is_of_branches; /* its weights count branch entries */
    uint32_t core_kinds; /* how many of a hybrid CPU's were added up; 0 for an event of its own */
};

static inline void profile_event_add(struct profile_event *sum, const struct profile_event *more)
{
    weight_add(&sum->weight, more->weight);
    weight_add(&sum->hidden, more->hidden);
    sum->is_of_branches |= more->is_of_branches;
    sum->core_kinds = MAX(sum->core_kinds, more->core_kinds);
    for (int end = 0; end < STACK_END_KINDS; end++)
        sum->period_by_end[end] += more->period_by_end[end];
}

struct profile_options {
    bool keeps_stacks, keeps_threads, keeps_cpus;
    bool counts_branches; /* instead of samples: each entry weighs 1, and its target is the stack */
    bool keeps_flow;
    bool is_for_flow;       /* of several recordings, only the flow is wanted */
    bool wants_lines;       /* only a hint, to load them early */
    uint64_t time_slice_ns; /* 0: times are not kept */
    bool is_for_timeline;   /* slices count from the filter's start, in whole steps */
    struct filter *filter;
    progress_hook *progress;
};

/* How many slices make one step of a timeline that reaches `last_slice`. A power of two. */
static inline uint32_t timeline_step(uint32_t last_slice)
{
    enum { MAX_STEPS = 2000 };
    return last_slice < MAX_STEPS ? 1 : 2U << (31 - __builtin_clz(last_slice / MAX_STEPS));
}

/* Zero-initialised is empty. Its recording must outlive it. */
struct profile {
    VECTOR(struct profile_event) events;
    VECTOR(struct location) frames; /* these three by id */
    VECTOR(struct stack_node) stacks;
    VECTOR(struct context) contexts;
    VECTOR(struct bucket) buckets;
    struct map unchosen_frames; /* by id: only on the stacks of what a filter chose */
    struct intern_table comms, regions, files;
    struct flow flow;
    struct cpu_coverage cpu_coverage; /* of whole runs, whatever is filtered */
    struct event *summed_time;        /* the one event of wall or off-CPU time; NULL otherwise */
    struct arena joined_events;       /* those that stand for several kinds of core */
    bool is_merged; /* of several recordings: locations are made up, and functions go by name */
    bool counts_waits_in_user_code; /* in tables, where they would all be `schedule` */
};

struct error *profile_load(struct profile *profile, struct recording *recording,
                           const struct profile_options *options);
void profile_cleanup(struct profile *profile);

/* For those who fill a profile. Each keeps the map that finds what the profile already has. */
void profile_init(struct profile *profile);
uint32_t profile_stack_id(struct profile *profile, struct map *stack_ids, struct stack_node stack);
/* Returns the index + 1 of the bucket that took the weight. */
uint32_t profile_add_bucket(struct profile *profile, struct map *bucket_numbers,
                            struct bucket bucket);

static inline uint32_t bucket_event(const struct profile *profile, const struct bucket *bucket)
{
    return profile->contexts.items[bucket->context].event;
}

static inline uint32_t bucket_leaf(const struct profile *profile, const struct bucket *bucket)
{
    return profile->stacks.items[bucket->stack].frame;
}
