/* Decides when to peek at which waiting threads, for users who may not sample context switches. */
#pragma once

#include "base/map.h"
#include "perfdata/records/sample.h"

#include <sched.h>

struct peeked_thread {
    int32_t pid, tid;
    uint64_t switched_at;
    enum thread_state state;
    bool is_listed;
    uint64_t sampled_stack_pointer;
    uint64_t lowest_stack_pointer; /* of its waits so far; 0 if none was seen */
    int32_t owner;                 /* its process, or the parent of that */
    u64_vector free_stacks;        /* the lowest stack pointers of the ended tasks that it owned */
};

/* `event` is set by its owner, and the rest zero. */
struct peeker {
    const struct event *event;
    struct map numbers; /* by tid */
    VECTOR(struct peeked_thread) threads;
    u32_vector listed; /* the indexes of those that have left the CPU since the last round */
    uint64_t due_at, active_at;
    cpu_set_t allowed_cpus, chosen_cpus;
    u32_vector blocks_by_cpu; /* since `chose_at` */
    uint64_t chose_at;
};

void peeker_note_sample(struct peeker *peeker, const struct sample_record *sample);
void peeker_note_task(struct peeker *peeker, const struct task_record *task, bool is_exit);
/* Takes switch records in any order. */
void peeker_note_switch(struct peeker *peeker, const struct record *record,
                        struct record_origin origin);
/* Call at `due_at`, with the rings just emptied. Appends the peeks, unless `out` is NULL. It
 * moves the calling thread among its CPUs, until the cleanup. */
void peeker_run(struct peeker *peeker, byte_vector *out);
void peeker_cleanup(struct peeker *peeker);
