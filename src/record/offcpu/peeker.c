#include "record/offcpu/peeker.h"

#include "record/offcpu/peek.h"
#include "record/offcpu/waits.h"

#include <math.h>
#include <sys/prctl.h>

#define BUSY_INTERVAL NS_PER_MS
#define QUIET_INTERVAL (5 * NS_PER_MS)
#define QUIET_AFTER (200 * NS_PER_MS)
#define CPU_CHOICE_INTERVAL (10 * NS_PER_MS)
/* Peeking takes at most about one part in this many of a CPU. */
enum { REST_FACTOR = 10 };
enum { MAX_FREE_STACKS = 64 };

static struct peeked_thread *thread_of(struct peeker *peeker, int32_t tid)
{
    uint32_t *number = map_slot(&peeker->numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)peeker->threads.count + 1;
    return vector_at(&peeker->threads, *number - 1);
}

void peeker_note_sample(struct peeker *peeker, const struct sample_record *sample)
{
    thread_of(peeker, sample->tid)->sampled_stack_pointer = stack_dump_of(sample).base;
}

void peeker_note_task(struct peeker *peeker, const struct task_record *task, bool is_exit)
{
    int32_t owner = task->pid == task->tid ? task->parent_pid : task->pid;
    struct peeked_thread *thread = thread_of(peeker, task->tid);
    thread->owner = owner;
    uint64_t freed = is_exit ? thread->lowest_stack_pointer : 0;
    if (!freed)
        return;
    thread->lowest_stack_pointer = thread->sampled_stack_pointer = 0;
    u64_vector *free_stacks = &thread_of(peeker, owner)->free_stacks;
    if (free_stacks->count < MAX_FREE_STACKS)
        vector_push(free_stacks, freed);
}

/* A new thread gets the stack that was freed last, and children of fork are all alike. */
static uint64_t take_free_stack(const struct peeker *peeker, int32_t owner)
{
    uint32_t number = map_get(&peeker->numbers, (uint32_t)owner);
    u64_vector *free_stacks = number ? &peeker->threads.items[number - 1].free_stacks : NULL;
    return free_stacks && free_stacks->count ? free_stacks->items[--free_stacks->count] : 0;
}

void peeker_note_switch(struct peeker *peeker, const struct record *record,
                        struct record_origin origin)
{
    if (origin.pid <= 0)
        return;
    struct peeked_thread *thread = thread_of(peeker, origin.tid);
    if (origin.time < thread->switched_at)
        return;
    thread->pid = origin.pid;
    thread->tid = origin.tid;
    thread->switched_at = origin.time;
    thread->state = switch_state(record);
    if (thread->state != STATE_RUNNING && !thread->is_listed)
        vector_push(&peeker->listed, (uint32_t)(thread - peeker->threads.items));
    thread->is_listed |= thread->state != STATE_RUNNING;
    if (thread->state == STATE_BLOCKED && origin.cpu < CPU_SETSIZE)
        ++*vector_at(&peeker->blocks_by_cpu, origin.cpu);
}

/*
 * On the CPU of the thread that it looks at, a peek delays that thread. Worse, on a busy machine
 * the two queue for that CPU together, so the longest waits are never seen. So this keeps off the
 * CPUs where more threads block than on the average one.
 */
static void choose_cpus(struct peeker *peeker, uint64_t now)
{
    uint64_t total = 0, count = (uint64_t)CPU_COUNT(&peeker->allowed_cpus);
    vector_each(blocks, &peeker->blocks_by_cpu)
        total += *blocks;
    cpu_set_t chosen = peeker->allowed_cpus;
    for (size_t cpu = 0; cpu < peeker->blocks_by_cpu.count; cpu++)
        if (peeker->blocks_by_cpu.items[cpu] * count > total)
            CPU_CLR(cpu, &chosen);
    vector_free(&peeker->blocks_by_cpu);
    peeker->chose_at = now;
    if (total && CPU_COUNT(&chosen) && !CPU_EQUAL(&chosen, &peeker->chosen_cpus) &&
        sched_setaffinity(0, sizeof(chosen), &chosen) == 0)
        peeker->chosen_cpus = chosen;
}

static void prepare_thread(struct peeker *peeker)
{
    /* With slack, our timer would fire along with the program's, just as its sleeps end. */
    prctl(PR_SET_TIMERSLACK, 1);
    sched_getaffinity(0, sizeof(peeker->allowed_cpus), &peeker->allowed_cpus);
}

/* With exponential gaps, where one peek fell says nothing of where the next will. */
static uint64_t random_gap(uint64_t mean, uint64_t seed)
{
    double uniform = (double)(hash_word(seed) % 1000 + 20) / 1020;
    return (uint64_t)(-log(uniform) * (double)mean);
}

/* A thread may run on other stacks than the one that it blocks on, as in Go. */
static void peek_at(const struct peeker *peeker, struct peeked_thread *thread, byte_vector *out)
{
    uint64_t sampled = thread->sampled_stack_pointer, *lowest = &thread->lowest_stack_pointer;
    *lowest = *lowest ?: take_free_stack(peeker, thread->owner);
    bool is_just_below = sampled - *lowest <= peeker->event->attr.sample_stack_user / 2;
    bool uses_sample = thread->state == STATE_PREEMPTED && sampled && !is_just_below;
    peek_at_wait(peeker->event, thread->pid, thread->tid, uses_sample ? &sampled : lowest, out);
}

void peeker_run(struct peeker *peeker, byte_vector *out)
{
    if (!peeker->due_at)
        prepare_thread(peeker);
    uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    vector_each(index, &peeker->listed) {
        struct peeked_thread *thread = &peeker->threads.items[*index];
        thread->is_listed = false;
        if (out && thread->state != STATE_RUNNING)
            peek_at(peeker, thread, out);
    }
    uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before, now = clock_ns(CLOCK_MONOTONIC);
    if (peeker->listed.count)
        peeker->active_at = now;
    peeker->listed.count = 0;
    if (now - peeker->chose_at >= CPU_CHOICE_INTERVAL)
        choose_cpus(peeker, now);
    uint64_t mean = now - peeker->active_at < QUIET_AFTER ? BUSY_INTERVAL : QUIET_INTERVAL;
    peeker->due_at = now + MIN(random_gap(MAX(mean, REST_FACTOR * cost), now), MAX_PEEK_INTERVAL);
}

void peeker_cleanup(struct peeker *peeker)
{
    if (CPU_COUNT(&peeker->chosen_cpus))
        sched_setaffinity(0, sizeof(peeker->allowed_cpus), &peeker->allowed_cpus);
    vector_free(&peeker->blocks_by_cpu);
    map_cleanup(&peeker->numbers);
    vector_each(thread, &peeker->threads)
        vector_free(&thread->free_stacks);
    vector_free(&peeker->threads);
    vector_free(&peeker->listed);
}
