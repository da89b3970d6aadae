/* An excerpt of a table's tree for drawing: the callers or callees of a row, largest first. */
#pragma once

#include "profile/tree/table.h"

enum tree_direction {
    TREE_CALLEES,
    TREE_CALLERS,
    TREE_CALLERS_OF_SELF, /* only of the samples taken in the row itself */
};

/* A dispatcher is called from many places, so a cycle is known by its first other function. */
struct cycle {
    uint32_t mark;    /* that function's id; 0 if there is no cycle */
    uint32_t first;   /* the function that the cycle starts with */
    uint32_t mark_at; /* how many calls after that the mark comes */
};

/* Node 0 stands for the row. A node's children are neighbours, largest first. */
struct call_node {
    uint32_t function, first_child, child_count;
    struct cycle repeats; /* in a folded tree, the cycle that ends here */
    struct weight weight;
};

typedef VECTOR(struct call_node) call_tree;

/* With a NULL row, the callees of the whole table. Leaves out nodes with a period below `least`. */
void call_tree_build(call_tree *tree, const struct table *table, const struct row *row,
                     enum tree_direction direction, uint64_t least);
