/* What is mapped where, at one moment. Forked processes share what neither has changed. */
#pragma once

#include "symbolize/modules.h"

struct mapping {
    uint64_t start, end;
    uint64_t bias; /* an address plus this is its offset in the module */
    struct module *module;
};

/* A few neighbours, sorted and without overlaps. Never empty, and never changed. */
struct mapping_run {
    size_t references, count;
    struct mapping items[];
};

struct placed_run {
    uint64_t start;
    struct mapping_run *mappings;
};

/* NULL is an empty one. */
struct address_space {
    VECTOR(struct placed_run) runs;
    size_t references;
};

struct address_space *address_space_share(struct address_space *space);
void address_space_release(struct address_space *space);
/* Replaces whatever the mapping covers. With a NULL module it only unmaps. */
void address_space_map(struct address_space **space, struct mapping mapping);

bool address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end);

static inline const struct mapping *address_space_find(const struct address_space *space,
                                                       uint64_t address)
{
    size_t rank = space ? vector_rank(&space->runs, start, address) : 0;
    if (!rank)
        return NULL;
    const struct mapping_run *run = space->runs.items[rank - 1].mappings;
    const struct mapping *mapping = &run->items[vector_rank(run, start, address) - 1];
    return address < mapping->end ? mapping : NULL;
}

#define address_space_each(mapping, space)                          \
    vector_each(run_, &(space)->runs)                               \
        for (const struct mapping *mapping = run_->mappings->items; \
             (mapping) < run_->mappings->items + run_->mappings->count; (mapping)++)
