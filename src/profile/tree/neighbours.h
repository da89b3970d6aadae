/* What a table's tree says about one label, compiled or inlined. Recursion counts once. */
#pragma once

#include "profile/tree/call_tree.h"

struct neighbour {
    uint32_t label;
    struct weight weight;
};

typedef VECTOR(struct neighbour) neighbours;

/* The direct callers or callees, largest first. */
void neighbours_find(neighbours *found, const struct table *table, uint32_t label,
                     enum tree_direction direction);
/* A row with the label's weights and nodes, for call_tree_build. The caller frees the nodes. */
struct row row_of_label(const struct table *table, uint32_t label);
/* The label itself or, if it is inlined, the compiled function that has most of its samples. */
uint32_t compiled_label(const struct table *table, uint32_t label);
