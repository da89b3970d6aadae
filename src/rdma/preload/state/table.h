/* A hash table of non-zero keys and values that any thread may read, without a lock, while one
 * changes it. Zero-initialised is empty. */
#pragma once

#include "base/map.h"

#include <stdatomic.h>
#include <stdbool.h>

struct table_block {
    size_t mask;
    unsigned shift;
    struct table_block *outgrown; /* kept, since a reader may still be in it */
    struct table_slot {
        _Atomic uint64_t key, value;
    } slots[];
};

struct lock_free_table {
    struct table_block *_Atomic block;
    _Atomic unsigned version; /* odd while entries move */
    size_t count;
};

/* Keys mostly rise in even steps, which the top bits of this product spread without collisions. */
static inline size_t table_home(const struct table_block *block, uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> block->shift;
}

static inline struct table_slot *table_probe(struct table_block *block, uint64_t key)
{
    for (size_t at = table_home(block, key);; at++) {
        struct table_slot *slot = &block->slots[at & block->mask];
        uint64_t found = slot->key;
        if (found == key || !found)
            return slot;
    }
}

void table_await_writer(void);

/* 0 if the key is absent. */
static inline uint64_t table_get(const struct lock_free_table *table, uint64_t key)
{
    for (;;) {
        unsigned version = table->version;
        struct table_block *block = table->block;
        uint64_t value = block ? table_probe(block, key)->value : 0;
        if (__builtin_expect(table->version == (version & ~1U), 1))
            return value;
        table_await_writer();
    }
}

static inline void *table_pointer(const struct lock_free_table *table, uint64_t key)
{
    return (void *)(uintptr_t)table_get(table, key); /* NOLINT(performance-no-int-to-ptr) */
}

void table_put(struct lock_free_table *table, uint64_t key, uint64_t value);
/* Only if the key still has this value. */
void table_remove(struct lock_free_table *table, uint64_t key, uint64_t value);
