#include "profile/call_tree.h"

/* A node of the table, and the weight that it brings to a node of the tree. */
struct share {
    uint32_t node, label;
    struct weight weight;
};

typedef VECTOR(struct share) shares;

struct group {
    struct call_node node;
    size_t first_share, share_count;
};

DEFINE_ORDER(by_label, struct share, label)

static int heaviest_first(const void *first, const void *second)
{
    const struct group *a = first, *b = second;
    return COMPARE(b->node.weight.period, a->node.weight.period)
               ?: COMPARE(a->node.label, b->node.label);
}

static void add_neighbours(shares *out, const struct table *table, const struct share *from,
                           enum tree_direction direction)
{
    const struct table_node *nodes = table->nodes.items, *node = &nodes[from->node];
    if (direction != TREE_CALLEES) {
        if (nodes[node->parent].label)
            vector_push(out, {node->parent, nodes[node->parent].label, from->weight});
        return;
    }
    for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
        vector_push(out, {child, nodes[child].label, nodes[child].total});
}

static void add_starting_shares(shares *out, const struct table *table, const struct row *row,
                                enum tree_direction direction)
{
    const struct table_node *nodes = table->nodes.items;
    if (!row) {
        add_neighbours(out, table, &(struct share){0}, TREE_CALLEES);
    } else if (direction != TREE_CALLERS_OF_SELF) {
        vector_each(id, &row->nodes)
            vector_push(out, {*id, 0, nodes[*id].total});
    } else {
        for (uint32_t id = 1; id < table->nodes.count; id++)
            if (nodes[id].self.samples && &table->rows.items[nodes[id].row - 1] == row)
                vector_push(out, {id, 0, nodes[id].self});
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
        vector_sort(&next, by_label);
        for (size_t i = 0; i < next.count; i++) {
            if (!i || next.items[i].label != next.items[i - 1].label)
                vector_push(&groups, {.node.label = next.items[i].label, .first_share = i});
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

static uint32_t node_for_call(struct table *folded, struct map *children, uint32_t caller,
                              uint32_t label)
{
    uint32_t *id = map_slot(children, pair_key(caller, label));
    for (uint32_t outer = caller; outer && !*id; outer = folded->nodes.items[outer].parent)
        if (folded->nodes.items[outer].label == label)
            *id = outer;
    if (!*id) {
        *id = (uint32_t)folded->nodes.count;
        vector_push(&folded->nodes, {.parent = caller,
                                     .next_sibling = folded->nodes.items[caller].first_child,
                                     .label = label});
        folded->nodes.items[caller].first_child = *id;
    }
    return *id;
}

void call_tree_build_without_recursion(call_tree *tree, const struct table *table, uint64_t least)
{
    struct table folded = {0};
    OWNED(map) struct map children = {0};
    OWNED(free) uint32_t *ids = xcalloc(table->nodes.count, sizeof(*ids));
    vector_at(&folded.nodes, 1);
    folded.nodes.items[0].first_child = 1;
    /* Each node first gets the samples that end in it: its total less its children's. */
    for (uint32_t id = 1; id < table->nodes.count; id++) {
        const struct table_node *node = &table->nodes.items[id];
        ids[id] =
            node->label ? node_for_call(&folded, &children, ids[node->parent], node->label) : 1;
        weight_add(&folded.nodes.items[ids[id]].total, node->total);
        weight_add(&folded.nodes.items[ids[node->parent]].total,
                   (struct weight){-node->total.samples, -node->total.period});
    }
    for (size_t id = folded.nodes.count - 1; id > 1; id--)
        weight_add(&folded.nodes.items[folded.nodes.items[id].parent].total,
                   folded.nodes.items[id].total);
    call_tree_build(tree, &folded, NULL, TREE_CALLEES, least);
    table_cleanup(&folded);
}
