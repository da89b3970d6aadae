#include "profile/model/stack_tree.h"

#include "base/cleanup.h"

void tree_init(struct stack_tree *tree)
{
    vector_at(&tree->nodes, 0);
}

void tree_seal(struct stack_tree *tree)
{
    map_cleanup(&tree->ids);
    vector_free(&tree->oldest_callees);
}

void tree_link(struct stack_tree *tree)
{
    tree_seal(tree);
    struct stack_links *links = tree->links = xcalloc(tree_size(tree), sizeof(*links));
    for (uint32_t id = 1; id < tree_size(tree); id++) {
        links[id].next_sibling = links[tree_caller(tree, id)].first_callee;
        links[tree_caller(tree, id)].first_callee = id;
    }
}

void tree_cleanup(struct stack_tree *tree)
{
    tree_seal(tree);
    vector_free(&tree->nodes);
    free(TAKE(tree->links));
}

void tree_sum(const struct stack_tree *tree, struct weight *weights)
{
    for (uint32_t id = tree_size(tree) - 1; id > 0; id--)
        weight_add(&weights[tree_caller(tree, id)], weights[id]);
}

uint32_t *tree_order_depth_first(struct stack_tree *tree, u32_vector *ends)
{
    tree_seal(tree);
    uint32_t count = tree_size(tree), *ids = xcalloc(count, sizeof(*ids));
    OWNED(free) struct stack_node *old = xmemdup(tree->nodes.items, count * sizeof(*old));
    OWNED(free) uint32_t *sizes = xcalloc(count, sizeof(*sizes));
    for (uint32_t id = count - 1; id > 0; id--)
        sizes[old[id].caller] += ++sizes[id];
    /* Until a node's last callee is placed, its end is where the next one goes. */
    vector_at(ends, count - 1);
    ends->items[0] = 1;
    for (uint32_t id = 1; id < count; id++) {
        uint32_t caller = ids[old[id].caller];
        ids[id] = ends->items[caller];
        ends->items[caller] += sizes[id];
        ends->items[ids[id]] = ids[id] + 1;
        tree->nodes.items[ids[id]] = (struct stack_node){caller, old[id].key};
    }
    return ids;
}

uint32_t tree_next(const struct stack_tree *tree, uint32_t id)
{
    uint32_t next = tree->links[id].first_callee;
    for (; id && !next; id = tree_caller(tree, id))
        next = tree->links[id].next_sibling;
    return next;
}

void tree_find_outermost(const struct stack_tree *tree, node_class *class_of, const void *context,
                         size_t class_count, u32_vector *found)
{
    OWNED(free) uint32_t *open = xcalloc(class_count, sizeof(*open));
    OWNED(vector) u32_vector classes = {0}; /* of the nodes from the root down */
    for (uint32_t id = tree->links[0].first_callee; id;) {
        uint32_t class = class_of(context, id), next = tree->links[id].first_callee;
        vector_push(&classes, class);
        if (open[class]++ == 0 && class)
            vector_push(found, id);
        for (; id && !next; id = tree_caller(tree, id)) {
            open[classes.items[--classes.count]]--;
            next = tree->links[id].next_sibling;
        }
        id = next;
    }
}

static uint32_t known_node(const struct projection *projection, uint32_t root, uint32_t stack)
{
    struct projected first = projection->firsts.items[stack];
    return first.root == root || !first.node ? first.node
                                             : map_get(&projection->others, pair_key(root, stack));
}

uint32_t projection_node(struct projection *projection, uint32_t root, uint32_t stack)
{
    uint32_t node = 0;
    vector_at(&projection->firsts, tree_size(projection->from) - 1);
    for (; stack && !(node = known_node(projection, root, stack));
         stack = tree_caller(projection->from, stack))
        vector_push(&projection->path, stack);
    node = node ?: root;
    while (projection->path.count) {
        stack = projection->path.items[--projection->path.count];
        node = projection->extend(projection->context, node, tree_key(projection->from, stack));
        if (projection->firsts.items[stack].node)
            *map_slot(&projection->others, pair_key(root, stack)) = node;
        else
            projection->firsts.items[stack] = (struct projected){root, node};
    }
    return node;
}

void projection_cleanup(struct projection *projection)
{
    vector_free(&projection->firsts);
    map_cleanup(&projection->others);
    vector_free(&projection->path);
}
