#include "perfdata/records/order.h"

#include "os/file.h"

struct block *block_from_vector(byte_vector *records)
{
    struct block block = {{records->items, records->count}, .references = 1};
    *records = (byte_vector){0};
    return xmemdup(&block, sizeof(block));
}

struct block *block_from_mapping(struct bytes part)
{
    struct block block = {part, .is_mapped = true, .references = 1};
    return xmemdup(&block, sizeof(block));
}

void block_release(struct block *block)
{
    if (!block || --block->references)
        return;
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

/* Each ring's records arrive as one sorted run, so merging runs needs only a few passes. */
static void sort_by_merging_runs(struct record_queue *queue)
{
    size_t count = queue->records.count;
    while (end_of_run(queue->records.items, 0, count) < count) {
        const struct queued_record *from = queue->records.items;
        queue->scratch.count = 0;
        struct queued_record *to = vector_reserve(&queue->scratch, count);
        for (size_t left = 0; left < count;) {
            size_t middle = end_of_run(from, left, count), end = end_of_run(from, middle, count);
            for (size_t right = middle; left < middle || right < end;) {
                bool take_left =
                    right == end || (left < middle && from[left].time <= from[right].time);
                *to++ = from[take_left ? left++ : right++];
            }
            left = end;
        }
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
