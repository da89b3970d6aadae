#include "perfdata/records/order.h"

#include "base/cleanup.h"
#include "os/file.h"

struct block *block_from_vector(byte_vector *records)
{
    struct block block = {{records->items, records->count}, .references = 1};
    *records = (byte_vector){0};
    return xmemdup(&block, sizeof(block));
}

struct block *block_from_mapping(struct bytes part, struct channel *spent)
{
    struct block block = {part, .is_mapped = true, .references = 1, .spent = spent};
    return xmemdup(&block, sizeof(block));
}

void block_release(struct block *block)
{
    if (!block || --block->references)
        return;
    if (block->spent)
        channel_send(block->spent, block, 1);
    else
        block_free(block);
}

void block_free(struct block *block)
{
    if (block->is_mapped)
        file_release_pages(block->content);
    else
        free((void *)block->content.data);
    free(block);
}

static size_t end_of_run(const struct queued_record *records, size_t at, size_t count)
{
    while (at + 1 < count && records[at].time <= records[at + 1].time)
        at++;
    return MIN(at + 1, count);
}

/* How many of a run's first records are not later than `time`. */
static size_t stretch_until(const struct queued_record *run, size_t count, uint64_t time)
{
    /* In growing steps: rings may take turns at every record, or once in thousands. */
    size_t bound = 1;
    while (bound < count && run[bound].time <= time)
        bound *= 2;
    struct {
        const struct queued_record *items;
        size_t count;
    } near = {run, MIN(bound, count)};
    return vector_rank(&near, time, time);
}

static struct queued_record *merge(const struct queued_record *left,
                                   const struct queued_record *right,
                                   const struct queued_record *end, struct queued_record *to)
{
    const struct queued_record *middle = right;
    while (left < middle && right < end) {
        bool takes_left = left->time <= right->time;
        const struct queued_record **from = takes_left ? &left : &right;
        size_t count = takes_left ? stretch_until(left, (size_t)(middle - left), right->time)
                                  : stretch_until(right, (size_t)(end - right), left->time - 1);
        to = mempcpy(to, *from, count * sizeof(*to));
        *from += count;
    }
    to = mempcpy(to, left, (size_t)(middle - left) * sizeof(*to));
    return mempcpy(to, right, (size_t)(end - right) * sizeof(*to));
}

/* Each ring's records arrive as one sorted run, so merging runs needs only a few passes. */
static void sort_by_merging_runs(struct record_queue *queue)
{
    size_t count = queue->records.count;
    OWNED(vector) VECTOR(size_t) ends = {0};
    for (size_t at = 0; at < count;)
        at = vector_push(&ends, end_of_run(queue->records.items, at, count));
    while (ends.count > 1) {
        const struct queued_record *from = queue->records.items;
        queue->scratch.count = 0;
        struct queued_record *to = vector_reserve(&queue->scratch, count);
        for (size_t run = 0, start = 0; run < ends.count; run += 2) {
            size_t end = ends.items[MIN(run + 1, ends.count - 1)];
            to = merge(from + start, from + ends.items[run], from + end, to);
            start = ends.items[run / 2] = end;
        }
        ends.count = howmany(ends.count, 2);
        queued_records merged = queue->scratch;
        merged.count = count;
        queue->scratch = queue->records;
        queue->records = merged;
    }
}

size_t record_queue_take(struct record_queue *queue, uint64_t time)
{
    sort_by_merging_runs(queue);
    return queue->taken = vector_rank(&queue->records, time, time);
}

void record_queue_drop_taken(struct record_queue *queue)
{
    for (size_t i = 0; i < queue->taken; i++) {
        queue->bytes -= queue->records.items[i].size;
        struct block *block = queue->records.items[i].block;
        if (block->references == 1 && !block->is_mapped)
            queue->block_bytes -= block->content.size;
        block_release(block);
    }
    vector_drop_front(&queue->records, queue->taken);
    queue->taken = 0;
}

void record_queue_cleanup(struct record_queue *queue)
{
    queue->taken = queue->records.count;
    record_queue_drop_taken(queue);
    vector_free(&queue->records);
    vector_free(&queue->scratch);
}
