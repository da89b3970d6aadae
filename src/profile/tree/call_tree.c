#include "profile/tree/call_tree.h"

/* A node of the table, and the weight that it brings to a node of the tree. */
struct share {
    uint32_t node, function;
    struct weight weight;
};

typedef VECTOR(struct share) shares;

struct group {
    struct call_node node;
    size_t first_share, share_count;
};

DEFINE_ORDER(by_function, struct share, function)

static int heaviest_first(const void *first, const void *second)
{
    const struct group *a = first, *b = second;
    return COMPARE(b->node.weight.period, a->node.weight.period)
               ?: COMPARE(a->node.function, b->node.function);
}

static void add_neighbours(shares *out, const struct table *table, const struct share *from,
                           enum tree_direction direction)
{
    const struct stack_tree *tree = &table->tree;
    if (direction != TREE_CALLEES) {
        uint32_t caller = tree_caller(tree, from->node);
        if (table_function(table, caller))
            vector_push(out, {caller, table_function(table, caller), from->weight});
        return;
    }
    for (uint32_t id = tree->links[from->node].first_callee; id; id = tree->links[id].next_sibling)
        vector_push(out, {id, table_function(table, id), table->totals.items[id]});
}

static void add_starting_shares(shares *out, const struct table *table, const struct row *row,
                                enum tree_direction direction)
{
    if (!row) {
        add_neighbours(out, table, &(struct share){0}, TREE_CALLEES);
    } else if (direction != TREE_CALLERS_OF_SELF) {
        vector_each(id, &row->nodes)
            vector_push(out, {*id, 0, table->totals.items[*id]});
    } else {
        for (uint32_t id = 1; id < tree_size(&table->tree); id++)
            if (table->selves.items[id].samples &&
                &table->rows.items[table_step(table, id).row - 1] == row)
                vector_push(out, {id, 0, table->selves.items[id]});
    }
}

void call_tree_build(call_tree *tree, const struct table *table, const struct row *row,
                     enum tree_direction direction, uint64_t least)
{
    /* Breadth first: each node's shares wait here until its children are made. */
    OWNED(vector) VECTOR(shares) waiting = {0};
    OWNED(vector) VECTOR(struct group) groups = {0};
    OWNED(vector) shares next = {0};
    tree->count = 0;
    add_starting_shares(vector_at(&waiting, 0), table, row, direction);
    struct call_node *root = vector_at(tree, 0);
    vector_each(share, &waiting.items[0])
        weight_add(&root->weight, share->weight);

    for (size_t id = 0; id < tree->count; id++) {
        next.count = groups.count = 0;
        vector_each(share, &waiting.items[id])
            add_neighbours(&next, table, share, direction);
        vector_free(&waiting.items[id]);
        vector_sort(&next, by_function);
        for (size_t i = 0; i < next.count; i++) {
            if (!i || next.items[i].function != next.items[i - 1].function)
                vector_push(&groups, {.node.function = next.items[i].function, .first_share = i});
            vector_last(&groups)->share_count++;
            weight_add(&vector_last(&groups)->node.weight, next.items[i].weight);
        }
        vector_sort(&groups, heaviest_first);
        tree->items[id].first_child = (uint32_t)tree->count;
        vector_each(group, &groups) {
            if (group->node.weight.period < least)
                break;
            tree->items[id].child_count++;
            shares *own = vector_at(&waiting, tree->count);
            vector_append(own, next.items + group->first_share, group->share_count);
            vector_push(tree, group->node);
        }
    }
}
