#include "perfdata/records/deferred.h"

#include "base/pack.h"

enum { MAX_HELD_BYTES = 64 << 20 };

/* In a thread's `held`, each is followed by the record and then the extra bytes. */
struct held_sample {
    const struct event *event;
    uint32_t size, extra_size;
    uint32_t chain_at, chain_words;
    bool big_endian;
};

struct deferring_thread {
    uint64_t cookie; /* of the samples that are held, or else of `user_part` */
    byte_vector held;
    /* Kept, because one more sample can come between this record and the return itself. */
    byte_vector user_part;
    bool has_user_part;
};

static struct deferring_thread *thread_of(struct deferred_chains *chains, int32_t tid)
{
    uint32_t *number = map_slot(&chains->thread_numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)chains->threads.count + 1;
    return vector_at(&chains->threads, *number - 1);
}

static void pack_word(byte_vector *out, uint64_t word, bool big_endian)
{
    pack_u64(out, big_endian ? __builtin_bswap64(word) : word);
}

/* The size in the header stays as it was: the result may be too long for it, and is never stored.
 */
static struct bytes join(byte_vector *out, struct bytes record, const struct held_sample *held,
                         const byte_vector *user_part)
{
    size_t kernel_words = held->chain_words - 2,
           rest_at = held->chain_at + 8 * (size_t)held->chain_words;
    out->count = 0;
    pack_bytes(out, record.data, held->chain_at - 8);
    pack_word(out, kernel_words + 1 + user_part->count / 8, held->big_endian);
    pack_bytes(out, record.data + held->chain_at, 8 * kernel_words);
    pack_word(out, (uint64_t)PERF_CONTEXT_USER, held->big_endian);
    pack_bytes(out, user_part->items, user_part->count);
    pack_bytes(out, record.data + rest_at, record.size - rest_at);
    return (struct bytes){out->items, out->count};
}

static void release(struct deferred_chains *chains, struct deferring_thread *thread)
{
    for (size_t at = 0; at < thread->held.count;) {
        struct held_sample held;
        memcpy(&held, thread->held.items + at, sizeof(held));
        struct bytes whole = {thread->held.items + at + sizeof(held), held.size},
                     extra = {whole.data + whole.size, held.extra_size};
        at += sizeof(held) + whole.size + extra.size;
        if (thread->has_user_part)
            whole = join(&chains->joined, whole, &held, &thread->user_part);
        struct record record = record_at(whole, held.big_endian);
        chains->take(chains->context, &record, held.event, extra);
    }
    chains->held_bytes -= thread->held.count;
    vector_free(&thread->held);
}

/* A thread has one cookie at a time, so the user part of an earlier one will not come. */
static void move_on(struct deferred_chains *chains, struct deferring_thread *thread,
                    uint64_t cookie)
{
    if (thread->cookie == cookie)
        return;
    release(chains, thread);
    thread->cookie = cookie;
    thread->has_user_part = false;
    vector_free(&thread->user_part);
}

void deferred_hold(struct deferred_chains *chains, const struct record *record,
                   const struct sample_record *sample, struct bytes extra)
{
    struct deferring_thread *thread = thread_of(chains, sample->tid);
    move_on(chains, thread, sample_deferred_cookie(sample));
    struct held_sample held = {
        .event = sample->event,
        .size = (uint32_t)record->whole.size,
        .extra_size = (uint32_t)extra.size,
        .chain_at = (uint32_t)(sample->callchain.at - record->whole.data),
        .chain_words = (uint32_t)(cursor_left(&sample->callchain) / 8),
        .big_endian = record->body.big_endian,
    };
    pack_bytes(&thread->held, &held, sizeof(held));
    pack_bytes(&thread->held, record->whole.data, record->whole.size);
    pack_bytes(&thread->held, extra.data, extra.size);
    chains->held_bytes += sizeof(held) + held.size + extra.size;
    if (thread->has_user_part)
        release(chains, thread);
    if (chains->held_bytes <= MAX_HELD_BYTES)
        return;
    /* Threads that only sleep hold little, and keep their chance. */
    vector_each(other, &chains->threads)
        if (other->held.count >= MAX_HELD_BYTES / 2 / chains->threads.count)
            release(chains, other);
}

static void take_user_part(struct deferred_chains *chains, const struct record *record, int32_t tid)
{
    struct cursor body = record->body;
    uint64_t cookie = cursor_u64(&body), count = cursor_u64(&body);
    const uint8_t *words = cursor_take_array(&body, count, 8);
    if (!words || !count)
        return;
    struct deferring_thread *thread = thread_of(chains, tid);
    move_on(chains, thread, cookie);
    thread->has_user_part = true;
    thread->user_part.count = 0;
    pack_bytes(&thread->user_part, words, 8 * count);
    release(chains, thread);
}

void deferred_apply(struct deferred_chains *chains, const struct record *record,
                    const struct event *event)
{
    struct task_record task;
    struct comm_record comm;
    if (record->type == RECORD_CALLCHAIN_DEFERRED)
        take_user_part(chains, record, record_origin(record, &event->attr).tid);
    else if (!chains->threads.count)
        return;
    else if (record->type == PERF_RECORD_EXIT && task_decode(record, &task))
        move_on(chains, thread_of(chains, task.tid), 0);
    /* The part that will come is the new program's first instruction, not the caller of execve. */
    else if (comm_decode(record, &comm) && comm.is_exec)
        move_on(chains, thread_of(chains, comm.tid), 0);
}

void deferred_finish(struct deferred_chains *chains)
{
    vector_each(thread, &chains->threads)
        move_on(chains, thread, !thread->cookie);
    vector_free(&chains->threads);
    vector_free(&chains->joined);
    map_cleanup(&chains->thread_numbers);
}
