/* perf_event_open, and what its refusals mean. */
#pragma once

#include "perfdata/records/event.h"

/* A descriptor, or -1 with errno set. Drops from `attr` the extras that an old kernel lacks. */
int event_open(struct perf_event_attr *attr, int pid, int cpu, int group);
/* As event_open, but on the cgroup unless `cgroup_fd` is -1. */
int event_open_on(struct perf_event_attr *attr, int tid, int cgroup_fd, int cpu, int group);
/* Whether errno says that this machine cannot count such an event. */
bool event_is_absent(int failure);
bool event_is_forbidden(int failure);
/* The cause of a failed event_open, with the command that fixes it. */
struct error *event_refusal(const char *name, const struct perf_event_attr *attr, int failure);
/* The same, knowing the task: -1 for whole CPUs. */
struct error *event_refusal_on(const char *name, const struct perf_event_attr *attr, int pid,
                               int failure);

long paranoid_level(void);
bool kernel_lacks_perf_events(void);
bool nmi_watchdog_is_on(void);
void online_cpus(u32_vector *cpus);
