#include "record/offcpu/waits.h"

#include "base/pack.h"
#include "record/offcpu/peek.h"

/* How long, and in how much memory, stacks are kept for their site to be found. */
#define MAX_UNMATCHED_AGE NS_PER_S
enum { MAX_UNMATCHED_BYTES = 16 << 20, MAX_UNMATCHED_WAITS = 64 /* of a thread */ };
/* Shorter waits are added up first, so that a flood of switches is no flood of samples. */
#define MIN_WRITTEN_WAIT (NS_PER_MS / 10)
#define MAX_GATHERED_WAIT (2 * MAX_PEEK_INTERVAL)

struct wait_stack {
    struct frame own;
    struct stack *stack; /* NULL if none is known */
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

static void write_sample(struct waits *waits, const struct wait *wait, const struct event *event,
                         struct wait_stack at, uint64_t time, uint64_t period)
{
    struct sample sample = {event,        time, period, wait->pid, wait->tid, (int32_t)wait->cpu,
                            .own = at.own};
    waits->write(waits->context, &sample, at.stack ?: &(struct stack){0});
}

static struct wait_stack stack_at(struct wait_site *site)
{
    return (struct wait_stack){{.address = site ? site->ip : 0}, site ? &site->stack : NULL};
}

static struct wait_stack stack_of_site(const struct wait *wait, uint32_t number)
{
    return stack_at(number ? &wait->sites.items[number - 1] : NULL);
}

static void write_site(struct waits *waits, struct wait *wait, uint32_t number, uint64_t time)
{
    uint64_t *unwritten = &wait->sites.items[number - 1].unwritten;
    if (*unwritten)
        write_sample(waits, wait, waits->blocked, stack_of_site(wait, number), time, *unwritten);
    *unwritten = 0;
}

/* Without a site, the time is kept until a wait of about that length is caught. */
static void add_time(struct waits *waits, struct wait *wait, uint32_t site, uint64_t length,
                     uint64_t time, uint64_t period)
{
    uint64_t *unplaced = vector_at(&wait->unplaced, wait_length_class(length));
    *unplaced += period;
    if (!site)
        return;
    uint64_t *unwritten = &wait->sites.items[site - 1].unwritten;
    *unwritten += *unplaced;
    *unplaced = 0;
    if (*unwritten >= MIN_WRITTEN_WAIT)
        write_site(waits, wait, site, time);
}

static void drop_stack(struct waits *waits, struct unmatched_wait *unmatched)
{
    waits->unmatched_bytes -= unmatched->stack.count;
    vector_free(&unmatched->stack);
}

static uint32_t match(const struct wait *wait, const struct unmatched_wait *unmatched)
{
    struct bytes bytes = {unmatched->stack.items, unmatched->stack.count};
    return wait_sites_match(&wait->sites, (struct stack_dump){unmatched->base, bytes});
}

/* Writes those that a site now fits, and guesses for those that ended before `given_up`. */
static void settle_unmatched(struct waits *waits, struct wait *wait, uint64_t time,
                             uint64_t given_up)
{
    size_t kept = 0;
    vector_each(unmatched, &wait->unmatched) {
        uint32_t site = match(wait, unmatched);
        if (!site && unmatched->ended_at >= given_up) {
            wait->unmatched.items[kept++] = *unmatched;
            continue;
        }
        site = site ?: wait_lengths_site_near(&wait->lengths, wait_length_class(unmatched->length));
        add_time(waits, wait, site, unmatched->length, time, unmatched->period);
        drop_stack(waits, unmatched);
    }
    wait->unmatched.count = kept;
}

static void write_peeked_wait(struct waits *waits, struct wait *wait, uint64_t time,
                              uint64_t period)
{
    uint64_t length = time - wait->stopped_at;
    if (wait->site) {
        wait_lengths_learn(&wait->lengths, wait->site, length, wait->peeked_at - wait->stopped_at);
    } else if (wait->seen.stack.count && length < MAX_UNMATCHED_AGE) {
        vector_push(&wait->unmatched, {wait->seen.stack, wait->seen.base, time, length, period});
        wait->seen.stack = (byte_vector){0};
        return;
    }
    uint32_t site = wait->site ?: wait_lengths_guess(&wait->lengths, length);
    /* A long wait is written as it was, so that it has its place in time. */
    if (length < MAX_GATHERED_WAIT)
        add_time(waits, wait, site, length, time, period);
    else
        write_sample(waits, wait, waits->blocked, stack_of_site(wait, site), time, period);
}

static void write_wait(struct waits *waits, struct wait *wait, uint64_t time)
{
    if (wait->state == STATE_RUNNING || time <= wait->written_until)
        return;
    uint64_t period = time - wait->written_until;
    bool is_blocked = wait->state == STATE_BLOCKED, has_stack = wait->source != STACK_NOT_KNOWN;
    wait->written_until = time;
    uint64_t length = time - wait->stopped_at;
    struct wait_site *found =
        waits->is_approximate && !is_blocked ? preemptions_site(&wait->preemptions, length) : NULL;
    if (found)
        write_sample(waits, wait, waits->preempted, stack_at(found), time, period);
    else if (waits->is_approximate && is_blocked && (wait->site || !has_stack))
        write_peeked_wait(waits, wait, time, period);
    else
        write_sample(waits, wait, is_blocked ? waits->blocked : waits->preempted,
                     has_stack ? (struct wait_stack){wait->own, &wait->stack} : stack_at(NULL),
                     time, period);
}

static void write_all_of(struct waits *waits, struct wait *wait, uint64_t time)
{
    write_wait(waits, wait, time);
    settle_unmatched(waits, wait, time, UINT64_MAX);
    for (size_t i = 0; i < wait->unplaced.count; i++) {
        uint32_t site = wait_lengths_site_near(&wait->lengths, i);
        if (wait->unplaced.items[i])
            write_sample(waits, wait, waits->blocked, stack_of_site(wait, site), time,
                         wait->unplaced.items[i]);
    }
    vector_free(&wait->unplaced);
    for (uint32_t site = 1; site <= wait->sites.count; site++)
        write_site(waits, wait, site, time);
}

static void forget_last_child(struct wait *wait)
{
    wait_sites_cleanup(&wait->last_child.sites);
    wait_lengths_cleanup(&wait->last_child.lengths);
}

static void wait_cleanup(struct waits *waits, struct wait *wait)
{
    forget_last_child(wait);
    drop_stack(waits, &wait->seen);
    vector_each(unmatched, &wait->unmatched)
        drop_stack(waits, unmatched);
    vector_free(&wait->unmatched);
    stack_cleanup(&wait->stack);
    vector_free(&wait->unplaced);
    preemptions_cleanup(&wait->preemptions);
    wait_lengths_cleanup(&wait->lengths);
    wait_sites_cleanup(&wait->sites);
}

static void apply_switch(struct waits *waits, enum thread_state state, struct record_origin origin)
{
    struct wait *wait = wait_of(waits, origin.pid, origin.tid);
    if (wait->has_exited)
        return;
    if (state == STATE_RUNNING)
        write_wait(waits, wait, origin.time);
    if (wait->state == STATE_BLOCKED)
        wait->lengths.previous = origin.time - wait->stopped_at;
    drop_stack(waits, &wait->seen);
    if (wait->unmatched.count && wait->unmatched.items->ended_at + MAX_UNMATCHED_AGE < origin.time)
        settle_unmatched(waits, wait, origin.time, origin.time - MAX_UNMATCHED_AGE / 2);
    uint64_t ran_from = wait->state == STATE_RUNNING ? wait->stopped_at : origin.time;
    preemptions_note_switch(&wait->preemptions, state, (struct range){ran_from, origin.time});
    bool keeps_stack = wait->source == STACK_OF_LAST_RUN
                           ? wait->preemptions.fresh_for > 0
                           : wait->source == STACK_OF_SWITCH && state != STATE_RUNNING;
    wait->source = keeps_stack ? wait->source : STACK_NOT_KNOWN;
    wait->state = state;
    wait->site = 0;
    wait->cpu = origin.cpu;
    wait->stopped_at = wait->written_until = origin.time;
}

static struct wait *restart(struct waits *waits, int32_t pid, int32_t tid, uint64_t time)
{
    struct wait *wait = wait_of(waits, pid, tid);
    wait->state = STATE_RUNNING;
    write_all_of(waits, wait, time);
    wait_cleanup(waits, wait);
    *wait = (struct wait){pid, tid, .started_at = time};
    return wait;
}

/* Gives each class of length that has a site the same in another thread. */
static void copy_known_lengths(wait_sites *sites, struct wait_lengths *lengths,
                               const wait_sites *from_sites, const struct wait_lengths *from)
{
    for (size_t i = 0; i < from->sites.count; i++)
        if (from->sites.items[i])
            *vector_at(&lengths->sites, i) =
                wait_sites_borrow(sites, &from_sites->items[from->sites.items[i] - 1]);
}

/* NULL if it has since ended, or started another program. */
static struct wait *creator_of(const struct waits *waits, const struct wait *wait)
{
    uint32_t number = wait->creator ? map_get(&waits->numbers, (uint32_t)wait->creator) : 0;
    struct wait *creator = number ? &waits->threads.items[number - 1] : NULL;
    return creator && creator->started_at <= wait->started_at ? creator : NULL;
}

/* A brief task has few of its waits caught, so it starts with what was known of the one before. */
static void apply_fork(struct waits *waits, const struct task_record *task, uint64_t time)
{
    struct wait *wait = restart(waits, task->pid, task->tid, time);
    wait->creator = task->parent_tid;
    const struct wait *creator = creator_of(waits, wait);
    if (creator)
        copy_known_lengths(&wait->sites, &wait->lengths, &creator->last_child.sites,
                           &creator->last_child.lengths);
}

static void apply_exit(struct waits *waits, const struct task_record *task, uint64_t time)
{
    struct wait *wait = wait_of(waits, task->pid, task->tid), *creator = creator_of(waits, wait);
    if (creator && wait->lengths.sites.count) {
        forget_last_child(creator);
        copy_known_lengths(&creator->last_child.sites, &creator->last_child.lengths, &wait->sites,
                           &wait->lengths);
    }
    restart(waits, task->pid, task->tid, time)->has_exited = true;
}

void waits_apply(struct waits *waits, const struct record *record, struct record_origin origin)
{
    struct task_record task;
    struct comm_record comm;
    if (record_is_switch(record) && origin.tid > 0) /* not the idle task, nor one that is gone */
        apply_switch(waits, switch_state(record), origin);
    else if (record->type == PERF_RECORD_FORK && task_decode(record, &task))
        apply_fork(waits, &task, origin.time);
    else if (record->type == PERF_RECORD_EXIT && task_decode(record, &task))
        apply_exit(waits, &task, origin.time);
    else if (record->type == PERF_RECORD_COMM && comm_decode(record, &comm) && comm.is_exec)
        restart(waits, comm.pid, comm.tid, origin.time);
}

static void note_bare_stack(struct waits *waits, struct wait *wait, struct stack_dump stack)
{
    wait_sites_rebase(&wait->sites, stack);
    wait->site = wait->site ?: wait_sites_match(&wait->sites, stack);
    if (wait->site || wait->seen.stack.count || waits->unmatched_bytes >= MAX_UNMATCHED_BYTES ||
        wait->unmatched.count >= MAX_UNMATCHED_WAITS)
        return;
    wait->seen.base = stack.base;
    pack_bytes(&wait->seen.stack, stack.bytes.data, stack.bytes.size);
    waits->unmatched_bytes += stack.bytes.size;
}

/* A part of a peek counts if the thread has not moved since that part began. The copy of the stack
 * is quick, so it catches waits that are too short for the whole. */
static bool peek_gives_stack(struct waits *waits, struct wait *wait,
                             const struct sample_record *sample)
{
    struct peek_times times = peek_times_of(sample);
    if (wait->stopped_at > times.copy_began)
        return false;
    if (wait->state == STATE_PREEMPTED)
        preemptions_note_peek(&wait->preemptions, &wait->sites, sample);
    if (wait->state != STATE_BLOCKED || wait->source == STACK_OF_SWITCH)
        return false;
    wait->peeked_at = MAX(times.began, wait->stopped_at);
    if (peek_has_registers(sample) && wait->stopped_at <= times.began)
        return true;
    note_bare_stack(waits, wait, stack_dump_of(sample));
    return false;
}

void waits_note_stack(struct waits *waits, const struct sample *sample)
{
    enum stack_source source = sample->event->role == EVENT_PEEK     ? STACK_OF_PEEK
                               : sample->event->role == EVENT_SWITCH ? STACK_OF_SWITCH
                                                                     : STACK_OF_LAST_RUN;
    struct wait *wait = wait_of(waits, sample->pid, sample->tid);
    if (source == STACK_OF_PEEK && !peek_gives_stack(waits, wait, sample->fields))
        return;
    size_t known_sites = wait->sites.count;
    wait->site = source == STACK_OF_PEEK && waits->is_approximate
                     ? wait_sites_add(&wait->sites, sample->own.address, sample->stack,
                                      stack_dump_of(sample->fields))
                     : 0;
    if (wait->sites.count > known_sites)
        settle_unmatched(waits, wait, sample->time, 0);
    if (source == STACK_OF_LAST_RUN)
        preemptions_note_sample(&wait->preemptions, sample);
    if (source != STACK_OF_PEEK)
        wait->state = STATE_RUNNING; /* even if that record was lost */
    waits->has_peeked |= source == STACK_OF_PEEK;
    wait->source = source;
    wait->own = sample->own;
    stack_copy(&wait->stack, sample->stack);
}

void waits_write_until(struct waits *waits, uint64_t time)
{
    vector_each(wait, &waits->threads)
        write_all_of(waits, wait, time);
}

void waits_cleanup(struct waits *waits)
{
    vector_each(wait, &waits->threads)
        wait_cleanup(waits, wait);
    vector_free(&waits->threads);
    map_cleanup(&waits->numbers);
}
