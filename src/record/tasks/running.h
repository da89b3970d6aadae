/* Which tasks there are, and what /proc says about each. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <stdbool.h>

/* Fails if /proc shows another PID namespace than ours, as after `unshare --pid`. */
struct error *running_check_proc(void);

/* All three append. A cgroup's threads include those of the cgroups below it. */
void running_processes(u32_vector *pids);
void process_threads(int pid, u32_vector *tids);
void running_in_cgroup(const char *folder, u32_vector *tids);
/* Appends too. False if the kernel does not list them. */
bool process_children(int pid, u32_vector *children);
/* Appends it and its descendants, but for those in `skipped` and all below them. */
void process_tree(int pid, const u32_vector *skipped, u32_vector *pids);

/* A number in /proc/TID/status, such as "PPid"; 0 if the thread has gone. */
uint64_t task_status_number(int tid, const char *field, int base);

/* `field` is "Uid" or "Gid". */
uint32_t task_effective_id(int tid, const char *field);
/* Its tid in its own PID namespace, and whether two tasks have the same one. */
int32_t task_inner_id(int tid);
bool task_shares_ids(int tid, int other);
/* Whether a thread of the process sleeps in sigwait or the like. */
bool task_awaits_signal(int pid);

/* The process that a thread belongs to; 0 if it has gone. */
static inline int thread_process(int tid)
{
    return (int)task_status_number(tid, "Tgid", 10);
}

/* The kernel's workers have longer names than other threads. */
enum { THREAD_NAME_SIZE = 64 };

/* All zero for a task that has gone. */
struct task_stat {
    char name[THREAD_NAME_SIZE];
    char state; /* as ps shows it */
    bool is_of_kernel;
    uint32_t parent, cpu;
    int wait_status; /* of a zombie; for a stopped process, the signal that stopped it */
    uint64_t faults;
    /* In clock ticks. */
    uint64_t start_time, user_time, system_time, reaped_user_time, reaped_system_time;
};

bool task_stat_parse(const char *line, struct task_stat *stat);
struct task_stat thread_stat(int tid);
/* Its times and faults are those of all its threads. */
struct task_stat process_stat(int pid);
uint64_t clock_ticks_ns(uint64_t ticks);

static inline bool task_lives(struct task_stat stat)
{
    return stat.state && stat.state != 'Z' && stat.state != 'X';
}
