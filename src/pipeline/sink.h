/* Where the pipeline's samples go: a file, a profile, a window of the last seconds, or text. */
#pragma once

#include "sample/sample.h"

struct sink {
    void *context;
    bool wants_stacks, wants_branches;
    /* In time order, except that a sample whose user frames the kernel deferred comes with them. */
    void (*on_sample)(void *context, const struct sample *sample);
    /* May be NULL. Any other record, in its place among the samples, once it has been applied. */
    void (*on_record)(void *context, const struct record *record, const struct event *event);
};
