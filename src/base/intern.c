#include "base/intern.h"

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = size, word;
    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = hash_word(hash ^ word) + hash * 31;
    }
    for (word = 0; size; size--)
        word = word << 8 | at[size - 1];
    return hash_word(hash ^ word) + hash * 31;
}

uint32_t intern(struct intern_table *table, const void *bytes, size_t size)
{
    /* A string whose hash is taken by another moves on to the next hash. */
    for (uint64_t hash = hash_bytes(bytes, size);; hash++) {
        uint32_t *id = map_slot(&table->ids_by_hash, hash);
        if (!*id) {
            vector_push(&table->values, {arena_copy(&table->arena, bytes, size), size});
            return *id = (uint32_t)table->values.count;
        }
        const struct interned *known = &table->values.items[*id - 1];
        if (known->size == size && memcmp(known->bytes, bytes, size) == 0)
            return *id;
    }
}

void intern_cleanup(struct intern_table *table)
{
    vector_free(&table->values);
    map_cleanup(&table->ids_by_hash);
    arena_cleanup(&table->arena);
}
