/* Pairs the kernel's posts with their completions, and sums them up. */
#pragma once

#include "base/cleanup.h"
#include "rdma/kernel/kernel_event.h"
#include "rdma/shared/rules.h"
#include "rdma/shared/summary.h"

struct kernel_tally_hooks {
    void *context;
    /* Names a post's stack. A frame's `object` is its module. */
    void (*name_stack)(void *context, int32_t stack, bool wants_lines, verbs_stack *frames);
    /* Called with the first case of each finding that is not silenced. */
    void (*announce)(void *context, const struct verbs_finding *finding);
};

struct kernel_tally;

/* Findings and completions go into `summary` at once. */
struct kernel_tally *kernel_tally_new(struct kernel_tally_hooks hooks, silence expected,
                                      struct verbs_summary *summary);
void kernel_tally_free(struct kernel_tally *tally);
DEFINE_CLEANUP(struct kernel_tally, kernel_tally_free)

void kernel_tally_add(struct kernel_tally *tally, const struct kernel_event *event);
/* After a loss, a completion could be paired with an earlier request of the same id. */
void kernel_tally_forget_pending(struct kernel_tally *tally);
/* Adds the traffic to the summary. */
void kernel_tally_finish(struct kernel_tally *tally);
