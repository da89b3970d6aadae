#include "profile/tree/recursion.h"

/* Longer cycles stay unfolded, which bounds the work for each call. */
enum { MAX_CYCLE = 128 };

struct recursion_folder {
    struct table table;  /* its keys are functions */
    struct map children; /* as the tree's own ids, but a call that repeats leads back up */
    u32_vector depths;   /* by node */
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
        folder->path_functions.items[depth - 1] = tree_key(&folder->table.tree, id);
        id = tree_caller(&folder->table.tree, id);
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
    vector_at(&folder->table.steps, function)->function = function;
    vector_push(&folder->depths, (uint32_t)depth + 1);
    vector_push(&folder->cycles, {0});
    return *id = tree_extend(&folder->table.tree, caller, function);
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
    OWNED(free) uint32_t *ids = xcalloc(tree_size(&table->tree), sizeof(*ids));
    tree_init(&folded->tree);
    vector_at(&folded->steps, 0);
    uint32_t group = tree_extend(&folded->tree, 0, 0);
    vector_at(&folded->totals, group);
    vector_at(&folder.depths, group);
    vector_at(&folder.cycles, group);
    /* Each node first gets the samples that end in it: its total less its callees'. */
    for (uint32_t id = 1; id < tree_size(&table->tree); id++) {
        uint32_t caller = ids[tree_caller(&table->tree, id)], function = table_function(table, id);
        ids[id] = function ? node_for_call(&folder, caller, function) : group;
        weight_add(vector_at(&folded->totals, ids[id]), table->totals.items[id]);
        weight_subtract(&folded->totals.items[caller], table->totals.items[id]);
    }
    tree_sum(&folded->tree, folded->totals.items);
    tree_link(&folded->tree);
    call_tree_build(tree, folded, NULL, TREE_CALLEES, least);
    mark_repeats(tree, &folder);
    table_cleanup(folded);
    map_cleanup(&folder.children);
    vector_free(&folder.depths);
    vector_free(&folder.cycles);
    vector_free(&folder.path);
    vector_free(&folder.path_functions);
}
