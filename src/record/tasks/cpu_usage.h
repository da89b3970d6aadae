/* The CPU time of the recorded program by the kernel's own accounting, to hold the samples to. */
#pragma once

#include "record/tasks/family.h"
#include "record/tasks/targets.h"

/* In nanoseconds. The kernel knows the sum exactly, and splits it by where its ticks fell. */
struct cpu_time {
    uint64_t user, system;
};

struct attached_task {
    int pid, tid;                /* the second is 0 for a whole process */
    u32_vector earlier_children; /* which are not recorded */
    bool knows_children;
    struct cpu_time at_start, latest;
    struct cpu_time reaped_at_start, latest_reaped;
};

/* The time of all CPUs together, in clock ticks. */
struct machine_time {
    uint64_t wanted, stolen; /* the second is the part that a hypervisor gave to others */
};

/* Of the targets and all that they have started, whoever reaped it. */
struct task_totals {
    uint64_t time;     /* on a CPU with their events, in the kernel too; 0 if not known */
    uint64_t switches; /* 0 if the kernel is hidden */
};

typedef struct task_totals task_counter(void *context);

/* Zero-initialised, then started. It errs on the low side, so that it raises no false alarm. */
struct cpu_usage {
    bool is_of_tasks; /* otherwise whole CPUs are the target */
    task_counter *count;
    void *count_context;
    const struct family *family;
    bool is_of_program, follows_children;
    struct cpu_time reaped_before;
    VECTOR(struct attached_task) attached;
    struct task_totals totals_at_start;
    struct machine_time machine_at_start;

    bool polls_children;      /* its owner sets this if no clock shows what the kernel hides */
    struct map system_ticks;  /* by pid, plus 1 */
    uint64_t children_system; /* the sum of those, in nanoseconds */
};

/* Times are in nanoseconds. */
struct cpu_use {
    uint64_t total;
    uint64_t system;   /* the part that is known to be in the kernel */
    uint64_t unsplit;  /* the part of orphans and the like, which may be on either side */
    uint64_t followed; /* the part in which the tasks had their events */
    uint64_t switches; /* 0 if the kernel is hidden */
    uint64_t peak_memory;
    bool lacks_reaped; /* an attached process's children count only while they had their events */
};

struct attached_use {
    struct cpu_time own, reaped;
    bool lacks_reaped; /* one of them has reaped a child that is older than the measurement */
};

/* Call once measuring has begun. Only cpu_usage_read needs `family`, which is borrowed, and
 * `count`.
 */
void cpu_usage_start(struct cpu_usage *usage, const struct targets *targets,
                     const struct family *family, task_counter *count, void *count_context);
/* Call now and then: a task that Sonde does not reap takes its figure with it when it ends. */
void cpu_usage_poll(struct cpu_usage *usage);
struct attached_use cpu_usage_of_attached(struct cpu_usage *usage);
/* Call before sampling stops. `program` is the one that Sonde started, or 0 if it has been reaped.
 * Zero if the targets are not tasks. */
struct cpu_use cpu_usage_read(struct cpu_usage *usage, int program);
void cpu_usage_cleanup(struct cpu_usage *usage);
