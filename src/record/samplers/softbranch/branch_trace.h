/* Finds a stopped thread's next taken branches by emulating it. The thread itself is left alone. */
#pragma once

#include "perfdata/records/branch.h"
#include "record/tasks/task_memory.h"
#include "record/tracer/tracee.h"

enum { FEWEST_TRACED_BRANCHES = 16, MAX_TRACED_BRANCHES = 1024 };

typedef VECTOR(struct branch) branch_vector;

struct branch_follower;

/* `filter` is as attr.branch_sample_type. Fails for one that only hardware can serve. */
struct error *branch_follower_open(uint64_t filter, struct branch_follower **follower);
void branch_follower_free(struct branch_follower *follower);
/* The filter that describes its entries. */
uint64_t branch_follower_filter(const struct branch_follower *follower);

/* Oldest first, and valid until the next call. */
const branch_vector *branch_follower_trace(struct branch_follower *follower,
                                           const struct tracee *tracee,
                                           const struct thread_registers *registers,
                                           const struct code_mappings *mappings);
/* To be freed: why many traces were short. NULL if few were. */
char *branch_follower_warning(const struct branch_follower *follower);
