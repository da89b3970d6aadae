#include "record/tasks/family.h"

#include "os/clock.h"
#include "record/tasks/running.h"

/* A thread runs on after its exit record, to free its memory. No tid is reused that soon. */
#define EXIT_GRACE (50 * NS_PER_MS)
/* By then all of a thread's records have been seen. */
#define FORGET_AFTER (2 * NS_PER_S)
enum { MIN_PRUNED_SIZE = 4096 };

static bool lives(const struct relative *thread)
{
    return thread->seen_at >= thread->exited_at;
}

static const struct relative *find(const struct family *family, int32_t tid)
{
    uint32_t number = map_get(&family->numbers, (uint32_t)tid);
    return number ? &family->threads.items[number - 1] : NULL;
}

static void prune(struct family *family, uint64_t time)
{
    size_t kept = 0;
    map_cleanup(&family->numbers);
    vector_each(thread, &family->threads) {
        if (!lives(thread) && thread->exited_at + FORGET_AFTER < time)
            continue;
        family->threads.items[kept++] = *thread;
        *map_slot(&family->numbers, (uint32_t)thread->tid) = (uint32_t)kept;
    }
    family->threads.count = kept;
    family->prunes_at = 2 * kept + MIN_PRUNED_SIZE;
}

static struct relative *relative_of(struct family *family, int32_t pid, int32_t tid, uint64_t time)
{
    if (family->threads.count >= family->prunes_at)
        prune(family, time);
    uint32_t *number = map_slot(&family->numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)family->threads.count + 1;
    struct relative *thread = vector_at(&family->threads, *number - 1);
    thread->pid = pid;
    thread->tid = tid;
    return thread;
}

static void advance(uint64_t *latest, uint64_t time)
{
    *latest = MAX(*latest, time);
}

void family_add(struct family *family, int32_t pid, int32_t tid, uint64_t time)
{
    advance(&relative_of(family, pid, tid, time)->seen_at, time);
}

static bool is_cut_off(const struct relative *thread)
{
    return !lives(thread) && thread->executed_at > thread->mapped_at &&
           thread->executed_at == thread->seen_at;
}

void family_note(struct family *family, const struct record *record, struct record_origin origin)
{
    struct task_record task;
    struct comm_record comm;
    struct relative *thread = NULL;
    uint64_t time = origin.time;
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task)) {
        family_add(family, task.pid, task.tid, time);
    } else if (record->type == PERF_RECORD_EXIT && task_decode(record, &task)) {
        thread = relative_of(family, task.pid, task.tid, time);
        advance(&thread->exited_at, time);
        family->exits++;
    } else if (comm_decode(record, &comm) && comm.is_exec) {
        thread = relative_of(family, comm.pid, comm.tid, time);
        advance(&thread->seen_at, time);
        advance(&thread->executed_at, time);
    } else if (record->type == PERF_RECORD_MMAP2) {
        advance(&relative_of(family, origin.pid, origin.tid, time)->mapped_at, time);
    }
    if (thread && is_cut_off(thread))
        vector_push(&family->ended_in_exec, (uint32_t)thread->tid);
}

bool family_has(const struct family *family, int32_t tid, uint64_t time)
{
    const struct relative *thread = find(family, tid);
    return thread && (lives(thread) || time < thread->exited_at + EXIT_GRACE);
}

bool family_has_process(const struct family *family, int32_t pid)
{
    vector_each(thread, &family->threads)
        if (thread->pid == pid)
            return true;
    return false;
}

uint64_t family_cut_off_at(const struct family *family, int32_t tid)
{
    const struct relative *thread = find(family, tid);
    return thread && is_cut_off(thread) ? thread->exited_at : 0;
}

void family_processes(const struct family *family, u32_vector *pids)
{
    OWNED(map) struct map listed = {0};
    vector_each(thread, &family->threads)
        if (lives(thread) && !(*map_slot(&listed, (uint32_t)thread->pid))++)
            vector_push(pids, (uint32_t)thread->pid);
}

void family_refresh(struct family *family, uint64_t since)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    OWNED(vector) u32_vector all = {0}, ours = {0};
    struct birth {
        uint32_t pid, parent;
    };
    OWNED(vector) VECTOR(struct birth) births = {0};
    family_processes(family, &ours);
    vector_each(thread, &family->threads)
        if (lives(thread) && thread_process(thread->tid) != thread->pid)
            thread->exited_at = now;
    running_processes(&all);
    vector_each(pid, &all) {
        struct task_stat stat = thread_stat((int)*pid);
        if (clock_ticks_ns(stat.start_time + 1) >= since && !vector_has(&ours, *pid))
            vector_push(&births, {*pid, stat.parent});
    }
    for (size_t i = 0; i < ours.count; i++) {
        vector_each(birth, &births)
            if (birth->parent == ours.items[i])
                vector_push(&ours, birth->pid);
        OWNED(vector) u32_vector tids = {0};
        process_threads((int)ours.items[i], &tids);
        vector_each(tid, &tids)
            family_add(family, (int32_t)ours.items[i], (int32_t)*tid, now);
    }
}

void family_cleanup(struct family *family)
{
    map_cleanup(&family->numbers);
    vector_free(&family->threads);
    vector_free(&family->ended_in_exec);
}
