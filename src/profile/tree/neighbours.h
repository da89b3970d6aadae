/* What a table's tree says about one function, compiled or inlined. Recursion counts once. */
#pragma once

#include "profile/tree/call_tree.h"

struct neighbour {
    uint32_t function;
    struct weight weight;
};

typedef VECTOR(struct neighbour) neighbours;

/* The direct callers or callees, largest first. */
void neighbours_find(neighbours *found, const struct table *table, uint32_t function,
                     enum tree_direction direction);
/* A row with the function's weights and nodes, for call_tree_build. The caller frees the nodes. */
struct row row_of_function(const struct table *table, uint32_t function);
/* The function itself or, if it is inlined, the compiled function that has most of its samples. */
uint32_t compiled_function(const struct table *table, uint32_t function);
