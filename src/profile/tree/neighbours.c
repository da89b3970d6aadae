#include "profile/tree/neighbours.h"

struct wanted_function {
    const struct table *table;
    uint32_t id;
};

/* These three class a node by a function, or give 0 if it has nothing to do with the wanted one. */
static uint32_t as_itself(const void *context, uint32_t node)
{
    const struct wanted_function *wanted = context;
    return table_function(wanted->table, node) == wanted->id ? wanted->id : 0;
}

static uint32_t as_callee(const void *context, uint32_t node)
{
    const struct wanted_function *wanted = context;
    return table_calling_function(wanted->table, node) == wanted->id
               ? table_function(wanted->table, node)
               : 0;
}

static uint32_t as_called(const void *context, uint32_t node)
{
    const struct wanted_function *wanted = context;
    return as_itself(wanted, node) ? table_calling_function(wanted->table, node) : 0;
}

static void find_outermost(u32_vector *found, const struct wanted_function *wanted,
                           node_class *class_of)
{
    const struct table *table = wanted->table;
    if (wanted->id)
        tree_find_outermost(&table->tree, class_of, wanted, table->functions->all.count + 1, found);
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
    struct wanted_function wanted = {table, function};
    find_outermost(&ids, &wanted, class_of);
    found->count = 0;
    vector_each(id, &ids) {
        uint32_t other = class_of(&wanted, *id), *number = map_slot(&numbers, other);
        *number = *number ?: (uint32_t)found->count + 1;
        struct neighbour *neighbour = vector_at(found, *number - 1);
        neighbour->function = other;
        weight_add(&neighbour->weight, table->totals.items[*id]);
    }
    vector_sort(found, largest_first);
}

struct row row_of_function(const struct table *table, uint32_t function)
{
    struct row row = {0};
    find_outermost(&row.nodes, &(struct wanted_function){table, function}, as_itself);
    vector_each(id, &row.nodes)
        weight_add(&row.total, table->totals.items[*id]);
    for (uint32_t node = 0; node < tree_size(&table->tree); node++)
        if (table_function(table, node) == function)
            weight_add(&row.self, table->selves.items[node]);
    return row;
}

uint32_t compiled_function(const struct table *table, uint32_t function)
{
    if (!table->functions->all.items[function].is_inlined)
        return function;
    OWNED(free) uint64_t *periods = xcalloc(table->rows.count + 1, sizeof(*periods));
    uint32_t best = 0;
    for (uint32_t node = 0; node < tree_size(&table->tree); node++) {
        struct table_step step = table_step(table, node);
        if (step.function == function &&
            (periods[step.row] += table->totals.items[node].period) >= periods[best])
            best = step.row;
    }
    return best ? table->functions->frames.items[table->rows.items[best - 1].frame].function : 0;
}
