/* What is mapped where, at one moment. Forked processes share one until either changes it. */
#pragma once

#include "space/module.h"

struct mapping {
    uint64_t start, end;
    uint64_t bias; /* an address plus this is its offset in the module */
    struct module *module;
};

/* NULL is an empty one. */
struct address_space {
    VECTOR(struct mapping) mappings; /* sorted, without overlaps */
    size_t references;
};

struct address_space *address_space_share(struct address_space *space);
void address_space_release(struct address_space *space);
/* Replaces whatever the mapping covers. With a NULL module it only unmaps. */
void address_space_map(struct address_space **space, struct mapping mapping);

static inline const struct mapping *address_space_find(const struct address_space *space,
                                                       uint64_t address)
{
    size_t rank = space ? vector_rank(&space->mappings, start, address) : 0;
    return rank && address < space->mappings.items[rank - 1].end ? &space->mappings.items[rank - 1]
                                                                 : NULL;
}
