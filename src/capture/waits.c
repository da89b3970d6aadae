#include "capture/waits.h"

#include "base/pack.h"

#include <math.h>

enum { CLASSES_PER_DOUBLING = 8, SHORTEST_CLASS = 50000 /* ns */ };
/* Shorter waits are added up first, so that a flood of switches is no flood of samples. */
#define MIN_WRITTEN_WAIT (NS_PER_MS / 10)

struct wait_stack {
    uint16_t mode;
    uint64_t ip;
    const u64_vector *chain;
};

static struct wait *wait_of(struct waits *waits, int32_t pid, int32_t tid)
{
    uint32_t *number = map_slot(&waits->numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)waits->threads.count + 1;
    struct wait *wait = vector_at(&waits->threads, *number - 1);
    wait->pid = pid;
    wait->tid = tid;
    return wait;
}

/* With a NULL chain, the sample has no stack. */
static void write_sample(struct waits *waits, const struct wait *wait, const struct event *event,
                         struct wait_stack stack, uint64_t time, uint64_t period)
{
    byte_vector *out = &waits->scratch;
    out->count = 0;
    record_begin(out, PERF_RECORD_SAMPLE, stack.mode);
    struct wait_sample fields = {event->ids.items[0], stack.ip, wait->pid, wait->tid, time,
                                 wait->cpu,           period};
    pack_bytes(out, &fields, sizeof(fields));
    size_t words =
        stack.chain ? MIN(stack.chain->count, (RECORD_MAX_SIZE - out->count) / 8 - 1) : 0;
    pack_u64(out, words);
    if (words)
        pack_bytes(out, stack.chain->items, 8 * words);
    record_end(out, 0, NULL, NULL);
    struct record record = record_at((struct bytes){out->items, out->count}, false);
    waits->write(waits->context, &record, event);
}

static struct wait_stack stack_of_site(const struct wait *wait, uint32_t number)
{
    const struct wait_site *site = number ? &wait->sites.items[number - 1] : NULL;
    return (struct wait_stack){PERF_RECORD_MISC_USER, site ? site->ip : 0,
                               site ? &site->chain : NULL};
}

/* That of the nearest class that has one, up to twice or half the length. */
static uint32_t site_near(const struct wait *wait, size_t index)
{
    for (size_t step = 0; step <= CLASSES_PER_DOUBLING; step++) {
        if (step <= index && wait->classes.items[index - step].site)
            return wait->classes.items[index - step].site;
        if (index + step < wait->classes.count && wait->classes.items[index + step].site)
            return wait->classes.items[index + step].site;
    }
    return 0;
}

static void write_class(struct waits *waits, struct wait *wait, size_t index, uint64_t time)
{
    uint64_t *unplaced = &wait->classes.items[index].unplaced;
    if (*unplaced)
        write_sample(waits, wait, waits->blocked, stack_of_site(wait, site_near(wait, index)), time,
                     *unplaced);
    *unplaced = 0;
}

/*
 * Peeks miss many short waits, and the shorter the more. But the length of every wait is known, and
 * waits of about one length have the same chance. So one that was missed gets the stack of the
 * latest of its length that was caught.
 */
static void write_short_wait(struct waits *waits, struct wait *wait, uint64_t time, uint64_t period)
{
    double length = 1 + (double)(time - wait->stopped_at) / SHORTEST_CLASS;
    size_t index = (size_t)(log2(length) * CLASSES_PER_DOUBLING);
    struct wait_class *class = vector_at(&wait->classes, index);
    class->site = wait->site ?: class->site;
    class->unplaced += period;
    if (class->unplaced >= MIN_WRITTEN_WAIT && site_near(wait, index))
        write_class(waits, wait, index, time);
}

static void write_wait(struct waits *waits, struct wait *wait, uint64_t time)
{
    if (wait->state == STATE_RUNNING || time <= wait->written_until)
        return;
    uint64_t period = time - wait->written_until;
    bool is_blocked = wait->state == STATE_BLOCKED, has_stack = wait->source != STACK_NOT_KNOWN;
    wait->written_until = time;
    if (waits->is_approximate && is_blocked && (wait->site || !has_stack) &&
        time - wait->stopped_at < 2 * MAX_PEEK_INTERVAL)
        write_short_wait(waits, wait, time, period);
    else
        write_sample(waits, wait, is_blocked ? waits->blocked : waits->preempted,
                     has_stack ? (struct wait_stack){wait->mode, wait->ip, &wait->chain}
                               : stack_of_site(wait, wait->site),
                     time, period);
}

static void write_all_of(struct waits *waits, struct wait *wait, uint64_t time)
{
    write_wait(waits, wait, time);
    for (size_t i = 0; i < wait->classes.count; i++)
        write_class(waits, wait, i, time);
}

static void wait_cleanup(struct wait *wait)
{
    vector_free(&wait->chain);
    vector_free(&wait->classes);
    wait_sites_cleanup(&wait->sites);
}

static void apply_switch(struct waits *waits, enum thread_state state, struct record_origin origin)
{
    struct wait *wait = wait_of(waits, origin.pid, origin.tid);
    if (wait->has_exited)
        return;
    if (state == STATE_RUNNING)
        write_wait(waits, wait, origin.time);
    /* Where a thread last ran says much about where it was preempted, but not where it blocked. */
    bool keeps_stack = wait->source == STACK_OF_LAST_RUN
                           ? state != STATE_BLOCKED
                           : wait->source == STACK_OF_SWITCH && state != STATE_RUNNING;
    wait->source = keeps_stack ? wait->source : STACK_NOT_KNOWN;
    wait->state = state;
    wait->site = 0;
    wait->cpu = origin.cpu;
    wait->stopped_at = wait->written_until = origin.time;
}

static void restart(struct waits *waits, int32_t pid, int32_t tid, uint64_t time, bool has_exited)
{
    struct wait *wait = wait_of(waits, pid, tid);
    wait->state = STATE_RUNNING;
    write_all_of(waits, wait, time);
    wait_cleanup(wait);
    *wait = (struct wait){pid, tid, .has_exited = has_exited};
}

void waits_apply(struct waits *waits, const struct record *record, struct record_origin origin)
{
    struct task_record task;
    struct comm_record comm;
    bool is_exit = record->type == PERF_RECORD_EXIT;
    if (record_is_switch(record) && origin.tid > 0) /* not the idle task, nor one that is gone */
        apply_switch(waits, switch_state(record), origin);
    else if ((is_exit || record->type == PERF_RECORD_FORK) && task_decode(record, &task))
        restart(waits, task.pid, task.tid, origin.time, is_exit);
    else if (record->type == PERF_RECORD_COMM && comm_decode(record, &comm) && comm.is_exec)
        restart(waits, comm.pid, comm.tid, origin.time, false);
}

void waits_note_stack(struct waits *waits, enum stack_source source, const struct sample *sample,
                      const u64_vector *chain)
{
    struct wait *wait = wait_of(waits, sample->pid, sample->tid);
    /* A peek's period is when it began. It counts if the thread has not moved since. */
    if (source == STACK_OF_PEEK &&
        (wait->state != STATE_BLOCKED || wait->stopped_at > sample->period ||
         wait->source == STACK_OF_SWITCH))
        return;
    struct cursor registers = sample->registers;
    uint64_t base = cursor_u64(&registers); /* a peek's first is the stack pointer */
    if (!chain) {
        wait->site = wait->site ?: wait_sites_match(&wait->sites, base, sample->stack);
        return;
    }
    wait->site = source == STACK_OF_PEEK && waits->is_approximate
                     ? wait_sites_add(&wait->sites, sample->ip, chain, base, sample->stack)
                     : 0;
    if (source != STACK_OF_PEEK)
        wait->state = STATE_RUNNING; /* even if that record was lost */
    waits->has_peeked |= source == STACK_OF_PEEK;
    wait->source = source;
    wait->mode = (uint16_t)sample_mode(sample);
    wait->ip = sample->ip;
    wait->chain.count = 0;
    vector_append(&wait->chain, chain->items, chain->count);
}

void waits_write_until(struct waits *waits, uint64_t time)
{
    vector_each(wait, &waits->threads)
        write_all_of(waits, wait, time);
}

void waits_cleanup(struct waits *waits)
{
    vector_each(wait, &waits->threads)
        wait_cleanup(wait);
    vector_free(&waits->threads);
    vector_free(&waits->scratch);
    map_cleanup(&waits->numbers);
}
