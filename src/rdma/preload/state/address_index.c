/* A span of less than 2^L bytes is listed under the block of that size in which it starts. */
#include "rdma/preload/state/address_index.h"

#include "rdma/preload/state/table.h"

#include <sys/param.h>

enum { LOWEST_LEVEL = 16, LEVEL_STEP = 4, HIGHEST_LEVEL = 60, LEVEL_BITS = 6 };

_Atomic uint64_t span_levels;

static struct lock_free_table lists;
static _Atomic uint64_t lowest = UINT64_MAX, highest;

static uint64_t key_of(uint64_t block, unsigned level)
{
    return block << LEVEL_BITS | level;
}

static unsigned level_of(const struct address_span *span)
{
    unsigned level = LOWEST_LEVEL;
    while (level < HIGHEST_LEVEL && (span->end - span->start) >> level)
        level += LEVEL_STEP;
    return level;
}

void span_add(struct address_span *span, uint64_t start, uint64_t length)
{
    if (!length || length >> HIGHEST_LEVEL || start + length < start)
        return;
    span->start = start;
    span->end = start + length;
    unsigned level = level_of(span);
    uint64_t key = key_of(start >> level, level);
    span->previous = NULL;
    span->next = table_pointer(&lists, key);
    if (span->next)
        span->next->previous = span;
    table_put(&lists, key, (uintptr_t)span);
    lowest = MIN(lowest, start);
    highest = MAX(highest, span->end);
    span_levels |= UINT64_C(1) << level;
}

void span_remove(struct address_span *span)
{
    if (!span->end)
        return;
    unsigned level = level_of(span);
    uint64_t key = key_of(span->start >> level, level);
    struct address_span *next = span->next;
    if (next)
        next->previous = span->previous;
    if (span->previous)
        span->previous->next = next;
    else if (next)
        table_put(&lists, key, (uintptr_t)next);
    else
        table_remove(&lists, key, (uintptr_t)span);
    span->end = 0;
}

void spans_visit(uint64_t start, uint64_t end,
                 void (*visit)(struct address_span *span, void *context), void *context)
{
    uint64_t from = MAX(start, lowest), to = MIN(end, highest);
    for (unsigned level = LOWEST_LEVEL; level <= HIGHEST_LEVEL && from < to; level += LEVEL_STEP) {
        if (!(span_levels >> level & 1))
            continue;
        for (uint64_t block = MAX(from >> level, 1) - 1; block <= (to - 1) >> level; block++)
            for (struct address_span *span = table_pointer(&lists, key_of(block, level)); span;
                 span = span->next)
                if (span->start < end && span->end > start)
                    visit(span, context);
    }
}

void spans_forget(void)
{
    lists = (struct lock_free_table){.count = 0};
    span_levels = 0;
}
