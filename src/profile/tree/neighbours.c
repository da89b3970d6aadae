#include "profile/tree/neighbours.h"

/* A function, or 0 for a node that does not count. */
typedef uint32_t node_class(const struct table *table, const struct table_node *node,
                            uint32_t function);

static uint32_t as_itself(const struct table *table, const struct table_node *node,
                          uint32_t function)
{
    (void)table;
    return node->function == function ? function : 0;
}

static uint32_t as_callee(const struct table *table, const struct table_node *node,
                          uint32_t function)
{
    return table->nodes.items[node->parent].function == function ? node->function : 0;
}

static uint32_t as_called(const struct table *table, const struct table_node *node,
                          uint32_t function)
{
    return node->function == function ? table->nodes.items[node->parent].function : 0;
}

/* The nodes that have a class, and no ancestor of the same. */
static void find_outermost(u32_vector *found, const struct table *table, node_class *class_of,
                           uint32_t function)
{
    const struct table_node *nodes = table->nodes.items;
    OWNED(free) uint32_t *open = xcalloc(table->functions->all.count + 1, sizeof(*open));
    for (uint32_t id = function ? nodes[0].first_child : 0; id;) {
        uint32_t kind = class_of(table, &nodes[id], function), next = nodes[id].first_child;
        if (open[kind]++ == 0 && kind)
            vector_push(found, id);
        for (; id && !next; id = nodes[id].parent) {
            open[class_of(table, &nodes[id], function)]--;
            next = nodes[id].next_sibling;
        }
        id = next;
    }
}

static int largest_first(const void *first, const void *second)
{
    const struct neighbour *a = first, *b = second;
    return COMPARE(b->weight.period, a->weight.period) ?: COMPARE(a->function, b->function);
}

void neighbours_find(neighbours *found, const struct table *table, uint32_t function,
                     enum tree_direction direction)
{
    node_class *class_of = direction == TREE_CALLEES ? as_callee : as_called;
    OWNED(vector) u32_vector ids = {0};
    OWNED(map) struct map numbers = {0};
    find_outermost(&ids, table, class_of, function);
    found->count = 0;
    vector_each(id, &ids) {
        const struct table_node *node = &table->nodes.items[*id];
        uint32_t other = class_of(table, node, function), *number = map_slot(&numbers, other);
        *number = *number ?: (uint32_t)found->count + 1;
        struct neighbour *neighbour = vector_at(found, *number - 1);
        neighbour->function = other;
        weight_add(&neighbour->weight, node->total);
    }
    vector_sort(found, largest_first);
}

struct row row_of_function(const struct table *table, uint32_t function)
{
    struct row row = {0};
    find_outermost(&row.nodes, table, as_itself, function);
    vector_each(id, &row.nodes)
        weight_add(&row.total, table->nodes.items[*id].total);
    vector_each(node, &table->nodes)
        if (node->function == function)
            weight_add(&row.self, node->self);
    return row;
}

uint32_t compiled_function(const struct table *table, uint32_t function)
{
    if (!table->functions->all.items[function].is_inlined)
        return function;
    OWNED(free) uint64_t *periods = xcalloc(table->rows.count + 1, sizeof(*periods));
    uint32_t best = 0;
    vector_each(node, &table->nodes)
        if (node->function == function &&
            (periods[node->row] += node->total.period) >= periods[best])
            best = node->row;
    return best ? table->functions->frames.items[table->rows.items[best - 1].frame].function : 0;
}
