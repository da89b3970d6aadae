/* Pairs the kernel's posts with their completions, and sums them up. */
#pragma once

#include "base/cleanup.h"
#include "rdma/kernel/kernel_event.h"
#include "rdma/shared/rules.h"
#include "rdma/shared/summary.h"

struct kernel_stats_hooks {
    void *context;
    /* Names a post's stack. A frame's `object` is its module. */
    void (*name_stack)(void *context, int32_t stack, bool wants_lines, verbs_stack *frames);
    /* Called with the first case of each finding that is not silenced. */
    void (*announce)(void *context, const struct verbs_finding *finding);
};

struct kernel_stats;

/* Findings and completions go into `summary` at once. */
struct kernel_stats *kernel_stats_new(struct kernel_stats_hooks hooks, silence expected,
                                      struct verbs_summary *summary);
void kernel_stats_free(struct kernel_stats *stats);
DEFINE_CLEANUP(struct kernel_stats, kernel_stats_free)

void kernel_stats_add(struct kernel_stats *stats, const struct kernel_event *event);
/* After a loss, a completion could be paired with an earlier request of the same id. */
void kernel_stats_forget_pending(struct kernel_stats *stats);
/* Adds the traffic to the summary. */
void kernel_stats_finish(struct kernel_stats *stats);
