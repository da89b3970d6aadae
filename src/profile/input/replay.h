/* Plays a recording through the pipeline from start to end, and filters its samples. */
#pragma once

#include "pipeline/pipeline.h"
#include "profile/input/filter.h"
#include "profile/input/recording.h"

struct replay_options {
    struct sink sink;
    /* May be NULL. Gets the sink's context, and a sample that the filter hides but that shares are
     * still taken of. */
    void (*on_hidden)(void *context, const struct sample *sample);
    bool wants_span;         /* the totals' first_time must be right from the first sample on */
    struct filter *filter;   /* may be NULL */
    progress_hook *progress; /* may be NULL */
};

/* A recording can be played once. Sets its totals and notes. */
struct error *replay(struct recording *recording, const struct replay_options *options);
