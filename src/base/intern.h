/* Gives equal byte strings the same id. Ids count up from 1. Zero-initialised is empty. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"

struct interned {
    const void *bytes;
    size_t size;
};

struct intern_table {
    VECTOR(struct interned) values;
    struct map ids_by_hash;
    struct arena arena;
};

uint64_t hash_bytes(const void *bytes, size_t size);
/* hash_bytes in parts. The hash starts as the whole size, and all parts but the last are whole
 * words. */
uint64_t hash_more_words(uint64_t hash, const void *bytes, size_t size);
uint64_t hash_last_bytes(uint64_t hash, const void *bytes, size_t size);
uint32_t intern(struct intern_table *table, const void *bytes, size_t size);
/* 0 if the table does not have it. */
uint32_t intern_find(const struct intern_table *table, const void *bytes, size_t size);
void intern_cleanup(struct intern_table *table);

static inline uint32_t intern_string(struct intern_table *table, const char *text)
{
    return intern(table, text, strlen(text));
}

/* Stays valid, and zero-terminated, as long as the table. */
static inline const void *intern_get(const struct intern_table *table, uint32_t id)
{
    return table->values.items[id - 1].bytes;
}
