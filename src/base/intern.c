#include "base/intern.h"

uint64_t hash_bytes(const void *bytes, size_t size)
{
    return hash_last_bytes(size, bytes, size);
}

uint64_t hash_more_words(uint64_t hash, const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t word;
    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = hash_word(hash ^ word) + hash * 31;
    }
    return hash;
}

uint64_t hash_last_bytes(uint64_t hash, const void *bytes, size_t size)
{
    uint64_t word = 0;
    const uint8_t *at = bytes;
    hash = hash_more_words(hash, bytes, size);
    if (size > sizeof(word) && size % sizeof(word)) {
        memcpy(&word, at + size - sizeof(word), sizeof(word));
        word >>= 8 * (-size % sizeof(word));
    } else {
        for (; size % sizeof(word); size--)
            word = word << 8 | at[size - 1];
    }
    return hash_word(hash ^ word) + hash * 31;
}

/* A string whose hash is taken by another moves on to the next hash. */
static uint32_t probe(const struct intern_table *table, const void *bytes, size_t size,
                      uint64_t *hash)
{
    for (*hash = hash_bytes(bytes, size);; ++*hash) {
        uint32_t id = map_get(&table->ids_by_hash, *hash);
        if (!id || (table->values.items[id - 1].size == size &&
                    memcmp(intern_get(table, id), bytes, size) == 0))
            return id;
    }
}

uint32_t intern(struct intern_table *table, const void *bytes, size_t size)
{
    uint64_t hash;
    uint32_t id = probe(table, bytes, size, &hash);
    if (id)
        return id;
    vector_push(&table->values, {arena_copy(&table->arena, bytes, size), size});
    return *map_slot(&table->ids_by_hash, hash) = (uint32_t)table->values.count;
}

uint32_t intern_find(const struct intern_table *table, const void *bytes, size_t size)
{
    uint64_t hash;
    return probe(table, bytes, size, &hash);
}

void intern_cleanup(struct intern_table *table)
{
    vector_free(&table->values);
    map_cleanup(&table->ids_by_hash);
    arena_cleanup(&table->arena);
}
