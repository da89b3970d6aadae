/* Samples counted by distinct stack. Everything is an id that counts from 1; 0 means none. */
#pragma once

#include "profile/input/replay.h"
#include "profile/model/flow.h"
#include "profile/model/labels.h"
#include "profile/model/stack_tree.h"
#include "symbolize/load_ahead.h"

/* The root of every stack that is not whole. Its location is in no module. */
enum { TRUNCATED_FRAME = 1 };

/* The samples that have one stack and one set of labels. */
struct bucket {
    uint32_t labels, stack;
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
    bool is_for_flow;          /* of several recordings, only the flow is wanted */
    enum naming_detail detail; /* only a hint, to load debug data early */
    uint64_t time_slice_ns;    /* 0: times are not kept */
    bool is_for_timeline;      /* slices count from the filter's start, in whole steps */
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
    VECTOR(struct location) frames; /* by id */
    struct stack_tree stacks;       /* its keys are frames */
    struct label_sets labels;
    VECTOR(struct bucket) buckets;
    struct map unchosen_frames; /* by id: only on the stacks of what a filter chose */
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

/* For those who fill a profile. */
void profile_init(struct profile *profile);
/* `bucket_numbers` is the caller's to keep. Returns the index + 1 of the bucket that took the
 * weight. */
uint32_t profile_add_bucket(struct profile *profile, struct map *bucket_numbers,
                            struct bucket bucket);

static inline uint32_t bucket_event(const struct profile *profile, const struct bucket *bucket)
{
    return profile->labels.events.items[bucket->labels];
}

static inline uint32_t bucket_leaf(const struct profile *profile, const struct bucket *bucket)
{
    return tree_key(&profile->stacks, bucket->stack);
}

static inline enum thread_state bucket_state(const struct profile *profile,
                                             const struct bucket *bucket)
{
    return label_value(&profile->labels, bucket->labels, LABEL_STATE);
}
