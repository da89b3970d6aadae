#include "rdma/preload/state/table.h"

#include "base/alloc.h"
#include "rdma/preload/state/spin_lock.h"

void table_await_writer(void)
{
    give_way();
}

static void grow(struct lock_free_table *table)
{
    struct table_block *old = table->block;
    size_t size = old ? 2 * (old->mask + 1) : 64;
    struct table_block *block = xcalloc(1, sizeof(*block) + size * sizeof(block->slots[0]));
    block->mask = size - 1;
    block->shift = (unsigned)__builtin_clzll(block->mask);
    block->outgrown = old;
    for (size_t at = 0; old && at <= old->mask; at++)
        if (old->slots[at].key)
            *table_probe(block, old->slots[at].key) = old->slots[at];
    table->block = block;
}

/* Assigning a whole struct would not be atomic, even for its atomic members. */
static void fill(struct table_slot *slot, uint64_t key, uint64_t value)
{
    slot->value = value;
    slot->key = key;
}

void table_put(struct lock_free_table *table, uint64_t key, uint64_t value)
{
    if (!table->block || 3 * table->count > table->block->mask)
        grow(table);
    struct table_slot *slot = table_probe(table->block, key);
    table->count += !slot->key;
    table->version++;
    fill(slot, key, value);
    table->version++;
}

void table_remove(struct lock_free_table *table, uint64_t key, uint64_t value)
{
    if (table_get(table, key) != value)
        return;
    struct table_block *block = table->block;
    size_t hole = (size_t)(table_probe(block, key) - block->slots), mask = block->mask;
    table->version++;
    for (size_t at = (hole + 1) & mask; block->slots[at].key; at = (at + 1) & mask) {
        if (((at - table_home(block, block->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            fill(&block->slots[hole], block->slots[at].key, block->slots[at].value);
            hole = at;
        }
    }
    fill(&block->slots[hole], 0, 0);
    table->count--;
    table->version++;
}
