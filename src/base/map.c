#include "base/map.h"

#include "base/alloc.h"

void map_grow(struct map *map)
{
    struct map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = xcalloc(grown.capacity, sizeof(*grown.entries));
    prefer_huge_pages(grown.entries, grown.capacity * sizeof(*grown.entries));
    map_each(entry, map)
        *map_probe(&grown, entry->key) = *entry;
    free(map->entries);
    *map = grown;
}

void map_cleanup(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
