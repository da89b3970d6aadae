/* Puts records from several CPUs' rings into time order. Not thread-safe. */
#pragma once

#include "os/channel.h"
#include "perfdata/records/record.h"

/* Whole records, back to back. It lives until the last of them has left the queue. */
struct block {
    struct bytes content;
    bool is_mapped; /* part of a mapped file; otherwise the block owns its bytes */
    size_t references;
    struct channel *spent; /* if not NULL, takes it at its end, for another thread to free */
};

/* Takes the vector's bytes. The caller holds the one reference. */
struct block *block_from_vector(byte_vector *records);
struct block *block_from_mapping(struct bytes part, struct channel *spent);
void block_release(struct block *block);
void block_free(struct block *block);

struct queued_record {
    uint64_t time;
    const uint8_t *data;
    struct block *block;
    uint32_t size;
    uint32_t event_index;
};

typedef VECTOR(struct queued_record) queued_records;

/* Zero-initialised is empty. */
struct record_queue {
    queued_records records, scratch;
    size_t taken;
    size_t bytes;
    size_t block_bytes; /* of the blocks that own theirs */
};

/* Push all of a block's records before releasing it or dropping any. */
static inline void record_queue_push(struct record_queue *queue, struct queued_record record)
{
    if (record.block->references++ == 1 && !record.block->is_mapped)
        queue->block_bytes += record.block->content.size;
    queue->bytes += record.size;
    vector_reserve(&queue->records, 1);
    queue->records.items[queue->records.count++] = record;
}

/*
 * Sorts the queue and returns how many of `records`, from the first, are not later than `time`.
 * Equal times keep their order. The caller uses them, then calls record_queue_drop_taken.
 */
size_t record_queue_take(struct record_queue *queue, uint64_t time);
void record_queue_drop_taken(struct record_queue *queue);
void record_queue_cleanup(struct record_queue *queue);

static inline struct record queued_record_open(const struct queued_record *queued, bool big_endian)
{
    return record_at((struct bytes){queued->data, queued->size}, big_endian);
}
