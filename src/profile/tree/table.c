#include "profile/tree/table.h"

struct table_builder {
    struct table *table;
    const struct profile *profile;
    bool has_frame_keys;
    struct intern_table key_ids;
    u32_vector context_keys, frame_keys; /* by id; 0: not worked out yet */
    struct map row_numbers, step_ids, child_ids;
    struct map innermost_nodes; /* by context key and stack */
    u32_vector path;
};

/* An id for the values that a context, or else a frame, has for the keys that concern it. */
static uint32_t key_id(struct table_builder *builder, uint32_t context, uint32_t frame)
{
    uint32_t *id =
        frame ? vector_at(&builder->frame_keys, frame) : vector_at(&builder->context_keys, context);
    if (!*id) {
        const struct sort_keys *keys = &builder->table->keys;
        uint64_t identities[SORT_KEY_COUNT] = {0};
        for (size_t i = 0; i < keys->count; i++)
            if (sort_key_is_of_frame(keys->keys[i]) == (frame != 0))
                identities[i] =
                    sort_key_value(keys->keys[i], builder->table->functions, context, frame)
                        .identity;
        *id = intern(&builder->key_ids, identities, keys->count * sizeof(*identities));
    }
    return *id;
}

static uint32_t row_number(struct table_builder *builder, uint32_t context, uint32_t frame)
{
    uint64_t key = pair_key(key_id(builder, context, 0),
                            builder->has_frame_keys ? key_id(builder, 0, frame) : 0);
    uint32_t *number = map_slot(&builder->row_numbers, key);
    if (!*number) {
        vector_push(&builder->table->rows, {.context = context, .frame = frame});
        *number = (uint32_t)builder->table->rows.count;
    }
    return *number;
}

static uint32_t child_node(struct table_builder *builder, uint32_t parent, uint32_t function,
                           uint32_t row, uint32_t distinction)
{
    struct table *table = builder->table;
    uint32_t *step = map_slot(&builder->step_ids, pair_key(function, distinction));
    *step = *step ?: (uint32_t)builder->step_ids.count;
    uint32_t *id = map_slot(&builder->child_ids, pair_key(parent, *step));
    if (!*id) {
        *id = (uint32_t)table->nodes.count;
        vector_push(&table->nodes, {.parent = parent,
                                    .next_sibling = table->nodes.items[parent].first_child,
                                    .function = function,
                                    .row = row});
        table->nodes.items[parent].first_child = *id;
    }
    return *id;
}

static uint32_t add_frame(struct table_builder *builder, uint32_t parent, uint32_t context,
                          uint32_t frame)
{
    const struct functions *functions = builder->table->functions;
    const struct frame_functions *own = &functions->frames.items[frame];
    bool is_chosen = !map_get(&builder->profile->unchosen_frames, frame);
    uint32_t row = is_chosen ? row_number(builder, context, frame) : 0,
             node = child_node(builder, parent, own->function, row, row);
    for (uint32_t i = 0; i < own->inlined_count; i++)
        node =
            child_node(builder, node, functions->inlined.items[own->first_inlined + i], row, row);
    return node;
}

static uint32_t innermost_node(struct table_builder *builder, const struct bucket *bucket)
{
    const struct stack_node *stacks = builder->profile->stacks.items;
    uint32_t group = key_id(builder, bucket->context, 0), node = 0;
    builder->path.count = 0;
    for (uint32_t stack = bucket->stack;
         stack && !(node = map_get(&builder->innermost_nodes, pair_key(group, stack)));
         stack = stacks[stack].caller)
        vector_push(&builder->path, stack);
    if (!node)
        node = child_node(builder, 0, 0,
                          builder->has_frame_keys ? 0 : row_number(builder, bucket->context, 0),
                          group);
    while (builder->path.count) {
        uint32_t stack = builder->path.items[--builder->path.count];
        node = add_frame(builder, node, bucket->context, stacks[stack].frame);
        *map_slot(&builder->innermost_nodes, pair_key(group, stack)) = node;
    }
    return node;
}

static bool is_kernel_node(const struct table *table, const struct table_node *node)
{
    const struct module *module = table->functions->all.items[node->function].module;
    return module && module_in_kernel(module);
}

/* A kernel thread has none, so its waits stay where they are. */
static struct table_node *innermost_user_node(const struct table *table, struct table_node *leaf)
{
    struct table_node *node = leaf;
    while (is_kernel_node(table, node))
        node = &table->nodes.items[node->parent];
    return table->functions->all.items[node->function].module && node->row ? node : leaf;
}

static void add_bucket(struct table_builder *builder, const struct bucket *bucket)
{
    struct table *table = builder->table;
    uint32_t id = innermost_node(builder, bucket);
    struct table_node *node = &table->nodes.items[id];
    weight_add(&node->total, bucket->weight);
    if (builder->profile->counts_waits_in_user_code &&
        builder->profile->contexts.items[bucket->context].state != STATE_RUNNING)
        node = innermost_user_node(table, node);
    if (node->row)
        weight_add(&table->rows.items[node->row - 1].self, bucket->weight);
    while (table->functions->all.items[node->function].is_inlined)
        node = &table->nodes.items[node->parent];
    weight_add(&node->self, bucket->weight);
}

/* A row's total is that of its outermost nodes, so that recursion counts once. */
static void sum_totals(struct table *table)
{
    struct table_node *nodes = table->nodes.items;
    for (size_t id = table->nodes.count - 1; id > 0; id--)
        weight_add(&nodes[nodes[id].parent].total, nodes[id].total);
    OWNED(free) uint32_t *open = xcalloc(table->rows.count + 1, sizeof(*open));
    for (uint32_t id = nodes[0].first_child; id;) {
        if (open[nodes[id].row]++ == 0 && nodes[id].row) {
            struct row *row = &table->rows.items[nodes[id].row - 1];
            weight_add(&row->total, nodes[id].total);
            vector_push(&row->nodes, id);
        }
        uint32_t next = nodes[id].first_child;
        for (; id && !next; id = nodes[id].parent) {
            open[nodes[id].row]--;
            next = nodes[id].next_sibling;
        }
        id = next;
    }
}

void table_build(struct table *table, const struct functions *functions, uint32_t event,
                 const struct sort_keys *keys)
{
    *table = (struct table){.functions = functions, .keys = *keys};
    struct table_builder builder = {.table = table, .profile = functions->profile};
    for (size_t i = 0; i < keys->count; i++)
        builder.has_frame_keys |= sort_key_is_of_frame(keys->keys[i]);
    vector_at(&table->nodes, 0);
    vector_each(bucket, &builder.profile->buckets)
        if (bucket_event(builder.profile, bucket) == event)
            add_bucket(&builder, bucket);
    sum_totals(table);

    intern_cleanup(&builder.key_ids);
    vector_free(&builder.context_keys);
    vector_free(&builder.frame_keys);
    vector_free(&builder.path);
    map_cleanup(&builder.row_numbers);
    map_cleanup(&builder.step_ids);
    map_cleanup(&builder.child_ids);
    map_cleanup(&builder.innermost_nodes);
}

void table_cleanup(struct table *table)
{
    vector_each(row, &table->rows)
        vector_free(&row->nodes);
    vector_free(&table->rows);
    vector_free(&table->nodes);
}

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct row *a = *(const struct row *const *)first,
                     *b = *(const struct row *const *)second;
    enum row_order order = *(const enum row_order *)context;
    int result = order == BY_TOTAL_PERIOD   ? COMPARE(b->total.period, a->total.period)
                 : order == BY_SELF_SAMPLES ? COMPARE(b->self.samples, a->self.samples)
                                            : 0;
    return result ?: COMPARE(b->self.period, a->self.period) ?: COMPARE(a, b);
}

void table_sorted_rows(const struct table *table, enum row_order order, row_list *rows)
{
    vector_each(row, &table->rows)
        if (order == BY_TOTAL_PERIOD || row->self.samples)
            vector_push(rows, row);
    if (rows->count)
        qsort_r(rows->items, rows->count, vector_item_size(rows), compare_rows, &order);
}
