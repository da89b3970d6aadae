/* The CPU time of the recorded program by the kernel's own accounting, to hold the samples to. */
#pragma once

#include "capture/family.h"
#include "capture/targets.h"

/* In nanoseconds. The kernel knows the sum exactly, and splits it by where its ticks fell. */
struct cpu_time {
    uint64_t user, system;
};

struct attached_task {
    int id;
    bool is_thread;
    bool counts_children; /* false if it had some before, which are not recorded */
    struct cpu_time at_start, latest;
};

/* Zero-initialised, then started. It errs on the low side, so that it raises no false alarm. */
struct cpu_usage {
    bool is_of_program;
    struct cpu_time reaped_before;
    VECTOR(struct attached_task) attached;
};

/* Call once sampling has begun. */
void cpu_usage_start(struct cpu_usage *usage, const struct targets *targets);
/* Call now and then: an attached task takes its figure with it when it ends. */
void cpu_usage_poll(struct cpu_usage *usage);
/* Call before sampling stops. `program` is the one that Sonde started, or 0 if it has been reaped.
 * Zero if the targets are not tasks. */
struct cpu_time cpu_usage_read(struct cpu_usage *usage, const struct family *family, int program);
void cpu_usage_cleanup(struct cpu_usage *usage);
