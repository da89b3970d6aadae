/* One event's samples grouped into rows, over a tree of all its stacks by function. */
#pragma once

#include "profile/tree/sort_key.h"

struct row {
    uint32_t context, frame; /* one of each that has the row's key values */
    struct weight self, total;
    u32_vector nodes; /* where it stands in the tree, not counting recursion */
};

/* Node 0 is the root. Its children have no function: there is one for each group of contexts. */
struct table_node {
    uint32_t parent, first_child, next_sibling;
    uint32_t function, row; /* `row` is an index + 1, or 0 for an unchosen frame */
    struct weight total;
    struct weight self; /* of a compiled function, with what is inlined into it */
};

struct table {
    const struct functions *functions;
    struct sort_keys keys;
    VECTOR(struct row) rows;
    VECTOR(struct table_node) nodes;
};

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
    return sort_key_value(key, table->functions, row->context, row->frame);
}
