/* What /proc says about processes that were running before the recording began. */
#pragma once

#include "perfdata/record.h"

struct running_thread {
    int32_t tid;
    bool is_blocked, is_of_kernel;
    char comm[64];
};

/* Both append. A cgroup's threads include those of the cgroups below it. */
void running_processes(u32_vector *pids);
void running_in_cgroup(const char *folder, u32_vector *tids);
/* False if it is gone, or has exited. */
bool running_thread(int32_t pid, int32_t tid, struct running_thread *thread);

typedef void mapping_taker(void *context, struct mapping_record *mapping);
/* Passes on each mapping, as the thread `tid` sees it. */
struct error *running_mappings(int32_t pid, int32_t tid, mapping_taker *take, void *context);
