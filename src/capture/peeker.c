#include "capture/peeker.h"

#include "capture/peek.h"
#include "capture/waits.h"

#include <math.h>

#define BUSY_INTERVAL NS_PER_MS
#define QUIET_INTERVAL (5 * NS_PER_MS)
#define QUIET_AFTER (200 * NS_PER_MS)
/* Peeking takes at most about one part in this many of a CPU. */
enum { REST_FACTOR = 10 };

void peeker_note_switch(struct peeker *peeker, const struct record *record,
                        struct record_origin origin)
{
    if (origin.pid <= 0)
        return;
    uint32_t *number = map_slot(&peeker->numbers, (uint32_t)origin.tid);
    *number = *number ?: (uint32_t)peeker->threads.count + 1;
    struct peeked_thread *thread = vector_at(&peeker->threads, *number - 1);
    if (origin.time < thread->switched_at)
        return;
    thread->pid = origin.pid;
    thread->tid = origin.tid;
    thread->switched_at = origin.time;
    thread->is_blocked = switch_state(record) == STATE_BLOCKED;
    if (thread->is_blocked && !thread->is_listed)
        vector_push(&peeker->listed, *number - 1);
    thread->is_listed |= thread->is_blocked;
}

/* With exponential gaps, where one peek fell says nothing of where the next will. */
static uint64_t random_gap(uint64_t mean, uint64_t seed)
{
    double uniform = (double)(hash_word(seed) % 1000 + 20) / 1020;
    return (uint64_t)(-log(uniform) * (double)mean);
}

void peeker_run(struct peeker *peeker, byte_vector *out)
{
    uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    vector_each(index, &peeker->listed) {
        struct peeked_thread *thread = &peeker->threads.items[*index];
        thread->is_listed = false;
        if (out && thread->is_blocked)
            peek_at_wait(peeker->event, thread->pid, thread->tid, &thread->lowest_stack_pointer,
                         out);
    }
    uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before, now = clock_ns(CLOCK_MONOTONIC);
    if (peeker->listed.count)
        peeker->active_at = now;
    peeker->listed.count = 0;
    uint64_t mean = now - peeker->active_at < QUIET_AFTER ? BUSY_INTERVAL : QUIET_INTERVAL;
    peeker->due_at = now + MIN(random_gap(MAX(mean, REST_FACTOR * cost), now), MAX_PEEK_INTERVAL);
}

void peeker_cleanup(struct peeker *peeker)
{
    map_cleanup(&peeker->numbers);
    vector_free(&peeker->threads);
    vector_free(&peeker->listed);
}
