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
    const struct table_node *nodes = table->nodes.items, *node = &nodes[from->node];
    if (direction != TREE_CALLEES) {
        if (nodes[node->parent].function)
            vector_push(out, {node->parent, nodes[node->parent].function, from->weight});
        return;
    }
    for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
        vector_push(out, {child, nodes[child].function, nodes[child].total});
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

/* Longer cycles stay unfolded, which bounds the work for each call. */
enum { MAX_CYCLE = 128 };

struct recursion_folder {
    struct table table;
    struct map children;
    u32_vector depths; /* by node */
    VECTOR(struct cycle) cycles;
    u32_vector path, path_functions; /* from the root to the node that was extended last */
};

/* Neighbouring calls mostly share their callers, so little of the path changes. */
static void go_to(struct recursion_folder *folder, uint32_t id)
{
    size_t known = folder->path.count, depth = folder->depths.items[id];
    vector_at(&folder->path, depth);
    vector_at(&folder->path_functions, depth);
    folder->path.count = folder->path_functions.count = depth;
    for (; depth && (depth > known || folder->path.items[depth - 1] != id); depth--) {
        folder->path.items[depth - 1] = id;
        folder->path_functions.items[depth - 1] = folder->table.nodes.items[id].function;
        id = folder->table.nodes.items[id].parent;
    }
}

/* The length of the cycle whose second round that call would end; 0 if there is none. */
static size_t repeated_cycle(const u32_vector *path, uint32_t function)
{
    const uint32_t *end = path->items + path->count;
    for (size_t length = 1; length <= MIN((path->count + 1) / 2, MAX_CYCLE); length++)
        if (*(end - length) == function &&
            memcmp(end + 1 - 2 * length, end + 1 - length, (length - 1) * sizeof(*end)) == 0)
            return length;
    return 0;
}

static struct cycle cycle_at(const u32_vector *path, size_t first, size_t length)
{
    for (size_t at = first; at < first + length; at++) {
        size_t uses = 0;
        for (size_t i = first - MIN(first, MAX_CYCLE); i < first + length; i++)
            uses += path->items[i] == path->items[at];
        if (uses == 1)
            return (struct cycle){path->items[at], path->items[first], (uint32_t)(at - first)};
    }
    return (struct cycle){path->items[first], path->items[first], 0};
}

static uint32_t node_for_call(struct recursion_folder *folder, uint32_t caller, uint32_t function)
{
    uint32_t *id = map_slot(&folder->children, pair_key(caller, function));
    if (*id)
        return *id;
    go_to(folder, caller);
    size_t depth = folder->path.count, cycle = repeated_cycle(&folder->path_functions, function);
    if (cycle) {
        *id = folder->path.items[depth - cycle];
        if (!folder->cycles.items[*id].first)
            folder->cycles.items[*id] =
                cycle_at(&folder->path_functions, depth + 1 - 2 * cycle, cycle);
        return *id;
    }
    struct table *table = &folder->table;
    *id = (uint32_t)table->nodes.count;
    vector_push(&table->nodes, {.parent = caller,
                                .next_sibling = table->nodes.items[caller].first_child,
                                .function = function});
    vector_push(&folder->depths, (uint32_t)depth + 1);
    vector_push(&folder->cycles, {0});
    return table->nodes.items[caller].first_child = *id;
}

static void mark_repeats(call_tree *tree, const struct recursion_folder *folder)
{
    OWNED(free) uint32_t *ids = xcalloc(tree->count, sizeof(*ids));
    ids[0] = 1;
    for (size_t parent = 0; parent < tree->count; parent++) {
        const struct call_node *node = &tree->items[parent];
        for (uint32_t id = node->first_child; id < node->first_child + node->child_count; id++) {
            ids[id] = map_get(&folder->children, pair_key(ids[parent], tree->items[id].function));
            tree->items[id].repeats = folder->cycles.items[ids[id]];
        }
    }
}

void call_tree_build_folded(call_tree *tree, const struct table *table, uint64_t least)
{
    struct recursion_folder folder = {0};
    struct table *folded = &folder.table;
    OWNED(free) uint32_t *ids = xcalloc(table->nodes.count, sizeof(*ids));
    vector_at(&folded->nodes, 1);
    vector_at(&folder.depths, 1);
    vector_at(&folder.cycles, 1);
    folded->nodes.items[0].first_child = 1;
    /* Each node first gets the samples that end in it: its total less its children's. */
    for (uint32_t id = 1; id < table->nodes.count; id++) {
        const struct table_node *node = &table->nodes.items[id];
        ids[id] = node->function ? node_for_call(&folder, ids[node->parent], node->function) : 1;
        weight_add(&folded->nodes.items[ids[id]].total, node->total);
        weight_add(&folded->nodes.items[ids[node->parent]].total,
                   (struct weight){-node->total.samples, -node->total.period});
    }
    for (size_t id = folded->nodes.count - 1; id > 1; id--)
        weight_add(&folded->nodes.items[folded->nodes.items[id].parent].total,
                   folded->nodes.items[id].total);
    call_tree_build(tree, folded, NULL, TREE_CALLEES, least);
    mark_repeats(tree, &folder);
    table_cleanup(folded);
    map_cleanup(&folder.children);
    vector_free(&folder.depths);
    vector_free(&folder.cycles);
    vector_free(&folder.path);
    vector_free(&folder.path_functions);
}
