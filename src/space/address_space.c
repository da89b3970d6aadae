#include "space/address_space.h"

struct address_space *address_space_share(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

void address_space_release(struct address_space *space)
{
    if (!space || --space->references)
        return;
    vector_free(&space->mappings);
    free(space);
}

static struct address_space *make_private(struct address_space *shared)
{
    if (shared && shared->references == 1)
        return shared;
    struct address_space *own = xcalloc(1, sizeof(*own));
    own->references = 1;
    if (shared)
        vector_append(&own->mappings, shared->mappings.items, shared->mappings.count);
    address_space_release(shared);
    return own;
}

void address_space_map(struct address_space **slot, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    struct address_space *space = *slot = make_private(*slot);
    struct mapping *items = vector_reserve(&space->mappings, 2);
    size_t first = vector_rank(&space->mappings, end, mapping.start),
           after = vector_rank(&space->mappings, start, mapping.end - 1);

    struct mapping pieces[3];
    size_t count = 0;
    if (first < after && items[first].start < mapping.start) {
        pieces[count] = items[first];
        pieces[count++].end = mapping.start;
    }
    if (mapping.module)
        pieces[count++] = mapping;
    if (first < after && items[after - 1].end > mapping.end) {
        pieces[count] = items[after - 1];
        pieces[count++].start = mapping.end;
    }
    memmove(items + first + count, items + after, (space->mappings.count - after) * sizeof(*items));
    memcpy(items + first, pieces, count * sizeof(*items));
    space->mappings.count += count - (after - first);
}
