/* How attached tasks ended. Sonde is not their parent, so it cannot wait for them. */
#pragma once

#include "perfdata/run_end.h"
#include "record/tasks/targets.h"

struct watched_target {
    int id;
    bool is_thread;
    int pidfd; /* -1 on a kernel without them */
};

/* Zero-initialised is empty. */
struct target_ends {
    VECTOR(struct watched_target) targets;
};

/* Call while they live. */
void target_ends_watch(struct target_ends *ends, const struct targets *targets);
/* The end of one that failed, if any did. Otherwise that of all, as if all had ended. */
struct run_end target_ends_read(const struct target_ends *ends);
void target_ends_cleanup(struct target_ends *ends);
