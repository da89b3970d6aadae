/*
 * Plays a recording from start to end, and hands over each sample with its thread and stack. A
 * sample whose user frames the kernel deferred comes when they do.
 */
#pragma once

#include "process/locate.h"
#include "profile/input/filter.h"
#include "profile/input/recording.h"

/* Valid during the call. */
struct replayed_sample {
    const struct record *record;
    const struct sample_record *sample;
    /* With a group's read values one record gives a sample for each member, and these differ. */
    const struct event *event;
    uint64_t period;
    const struct thread *thread;
    const char *comm;
    uint32_t region; /* in the recording's marks */
    struct chain_frame own;
    /* Leaf first. Empty if the sample has no stack, or stacks are not wanted. */
    const chain_frames *frames;
    const placed_branches *branches; /* empty unless wanted */
    enum stack_end end;
    bool was_unwound; /* just now, from a stack dump */
};

typedef void progress_hook(uint64_t done, uint64_t total);

struct replay_options {
    bool wants_stacks, wants_branches;
    bool wants_span;         /* the totals' first_time must be right from the first sample on */
    struct filter *filter;   /* may be NULL */
    progress_hook *progress; /* may be NULL */
    void *context;
    void (*on_sample)(void *context, const struct replayed_sample *sample);
    /* May be NULL. A sample that the filter hides, but that shares are still taken of. */
    void (*on_hidden)(void *context, const struct replayed_sample *sample);
    /* May be NULL. Any other record, after the machine has taken it in. */
    void (*on_record)(void *context, const struct record *record, const struct event *event);
};

/* A recording can be played once. Sets its totals and notes. */
struct error *replay(struct recording *recording, const struct replay_options *options);
