/* One event's samples grouped into rows, over a tree of all its stacks by function. */
#pragma once

#include "profile/tree/sort_key.h"

struct row {
    uint32_t labels, frame; /* one of each that has the row's key values */
    struct weight self, total;
    u32_vector nodes; /* where it stands in the tree, not counting recursion */
};

/* What a key of the tree stands for. The root's callees are groups of labels, and have no function.
 */
struct table_step {
    uint32_t function;
    uint32_t row; /* an index + 1, or 0 for an unchosen frame */
};

struct table {
    const struct functions *functions;
    struct sort_keys keys;
    VECTOR(struct row) rows;
    struct stack_tree tree; /* linked */
    VECTOR(struct table_step) steps;
    /* By node. The self of a compiled function includes what is inlined into it. */
    VECTOR(struct weight) totals, selves;
};

static inline struct table_step table_step(const struct table *table, uint32_t node)
{
    return table->steps.items[tree_key(&table->tree, node)];
}

static inline uint32_t table_function(const struct table *table, uint32_t node)
{
    return table_step(table, node).function;
}

/* 0 for the outermost function of a stack. */
static inline uint32_t table_calling_function(const struct table *table, uint32_t node)
{
    return table_function(table, tree_caller(&table->tree, node));
}

void table_build(struct table *table, const struct functions *functions, uint32_t event,
                 const struct sort_keys *keys);
void table_cleanup(struct table *table);

enum row_order { BY_SELF_PERIOD, BY_SELF_SAMPLES, BY_TOTAL_PERIOD };

typedef VECTOR(const struct row *) row_list;

/* Largest first. The two orders by self leave out rows without samples of their own. */
void table_sorted_rows(const struct table *table, enum row_order order, row_list *rows);

static inline struct sort_value row_value(const struct table *table, const struct row *row,
                                          enum sort_key key)
{
    return sort_key_value(key, table->functions, row->labels, row->frame);
}
