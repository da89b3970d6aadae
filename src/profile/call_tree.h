/* The callers or callees of a row, merged by function. */
#pragma once

#include "profile/table.h"

enum tree_direction {
    TREE_CALLEES,
    TREE_CALLERS,
    TREE_CALLERS_OF_SELF, /* only of the samples taken in the row itself */
};

/* Node 0 stands for the row. A node's children are neighbours, largest first. */
struct call_node {
    uint32_t label, first_child, child_count;
    struct weight weight;
};

typedef VECTOR(struct call_node) call_tree;

/* The callees of the whole table, where a call to a function that is already on the stack goes back
 * to it. */
void call_tree_build_without_recursion(call_tree *tree, const struct table *table, uint64_t least);
/* With a NULL row, the callees of the whole table. Leaves out nodes with a period below `least`. */
void call_tree_build(call_tree *tree, const struct table *table, const struct row *row,
                     enum tree_direction direction, uint64_t least);
