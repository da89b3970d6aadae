#include "profile/tree/table.h"

struct table_builder {
    struct table *table;
    const struct profile *profile;
    bool has_frame_keys;
    bool has_finer_keys; /* than functions; otherwise `frame_keys` goes by function */
    struct intern_table key_ids;
    u32_vector label_keys, frame_keys, roots; /* by id; 0: not worked out yet */
    struct map row_numbers, step_ids;
    struct projection projection;
    uint32_t labels; /* of the bucket that is being added */
};

/* An id for the values that a set of labels, or else a frame, has for the keys that concern it. */
static uint32_t key_id(struct table_builder *builder, uint32_t labels, uint32_t frame)
{
    /* A function has many frames, and most keys have one value for all of them. */
    uint32_t *id = !frame
                       ? vector_at(&builder->label_keys, labels)
                       : vector_at(&builder->frame_keys,
                                   builder->has_finer_keys
                                       ? frame
                                       : builder->table->functions->frames.items[frame].function);
    if (!*id) {
        const struct sort_keys *keys = &builder->table->keys;
        uint64_t identities[SORT_KEY_COUNT] = {0};
        for (size_t i = 0; i < keys->count; i++)
            if (sort_key_is_of_frame(keys->keys[i]) == (frame != 0))
                identities[i] =
                    sort_key_value(keys->keys[i], builder->table->functions, labels, frame)
                        .identity;
        *id = intern(&builder->key_ids, identities, keys->count * sizeof(*identities));
    }
    return *id;
}

static uint32_t row_number(struct table_builder *builder, uint32_t frame)
{
    uint64_t key = pair_key(key_id(builder, builder->labels, 0),
                            builder->has_frame_keys ? key_id(builder, 0, frame) : 0);
    uint32_t *number = map_slot(&builder->row_numbers, key);
    if (!*number) {
        vector_push(&builder->table->rows, {.labels = builder->labels, .frame = frame});
        *number = (uint32_t)builder->table->rows.count;
    }
    return *number;
}

/* Steps of one function are kept apart by `distinction`. */
static uint32_t extend(struct table_builder *builder, uint32_t node, struct table_step step,
                       uint32_t distinction)
{
    struct table *table = builder->table;
    uint32_t *key = map_slot(&builder->step_ids, pair_key(step.function, distinction));
    if (!*key) {
        *key = (uint32_t)table->steps.count;
        vector_push(&table->steps, step);
    }
    return tree_extend(&table->tree, node, *key);
}

static uint32_t extend_by_frame(void *context, uint32_t node, uint32_t frame)
{
    struct table_builder *builder = context;
    const struct functions *functions = builder->table->functions;
    bool is_chosen = !map_get(&builder->profile->unchosen_frames, frame);
    uint32_t row = is_chosen ? row_number(builder, frame) : 0;
    for (uint32_t depth = 0; depth <= functions->frames.items[frame].inlined_count; depth++)
        node = extend(builder, node,
                      (struct table_step){function_at_depth(functions, frame, depth), row}, row);
    return node;
}

static uint32_t root_of_labels(struct table_builder *builder)
{
    uint32_t *root = vector_at(&builder->roots, builder->labels);
    if (!*root) {
        struct table_step group = {.row = builder->has_frame_keys ? 0 : row_number(builder, 0)};
        *root = extend(builder, 0, group, key_id(builder, builder->labels, 0));
    }
    return *root;
}

static const struct function *function_of(const struct table *table, uint32_t node)
{
    return &table->functions->all.items[table_function(table, node)];
}

/* A kernel thread has none, so its waits stay where they are. */
static uint32_t innermost_user_node(const struct table *table, uint32_t leaf)
{
    uint32_t node = leaf;
    while (function_of(table, node)->module && module_in_kernel(function_of(table, node)->module))
        node = tree_caller(&table->tree, node);
    return function_of(table, node)->module && table_step(table, node).row ? node : leaf;
}

static void add_bucket(struct table_builder *builder, const struct bucket *bucket)
{
    struct table *table = builder->table;
    builder->labels = bucket->labels;
    uint32_t node = projection_node(&builder->projection, root_of_labels(builder), bucket->stack);
    weight_add(vector_at(&table->totals, node), bucket->weight);
    if (builder->profile->counts_waits_in_user_code &&
        bucket_state(builder->profile, bucket) != STATE_RUNNING)
        node = innermost_user_node(table, node);
    if (table_step(table, node).row)
        weight_add(&table->rows.items[table_step(table, node).row - 1].self, bucket->weight);
    while (function_of(table, node)->is_inlined)
        node = tree_caller(&table->tree, node);
    weight_add(vector_at(&table->selves, node), bucket->weight);
}

static uint32_t row_of(const void *table, uint32_t node)
{
    return table_step(table, node).row;
}

static void sum_totals(struct table *table)
{
    vector_at(&table->totals, tree_size(&table->tree) - 1);
    vector_at(&table->selves, tree_size(&table->tree) - 1);
    tree_sum(&table->tree, table->totals.items);
    OWNED(vector) u32_vector outermost = {0};
    tree_find_outermost(&table->tree, row_of, table, table->rows.count + 1, &outermost);
    vector_each(node, &outermost) {
        struct row *row = &table->rows.items[row_of(table, *node) - 1];
        weight_add(&row->total, table->totals.items[*node]);
        vector_push(&row->nodes, *node);
    }
}

void table_build(struct table *table, const struct functions *functions, uint32_t event,
                 const struct sort_keys *keys)
{
    *table = (struct table){.functions = functions, .keys = *keys};
    struct table_builder builder = {.table = table, .profile = functions->profile};
    builder.projection =
        (struct projection){&builder.profile->stacks, extend_by_frame, .context = &builder};
    for (size_t i = 0; i < keys->count; i++)
        builder.has_frame_keys |= sort_key_is_of_frame(keys->keys[i]);
    builder.has_finer_keys = sort_keys_need_lines(keys) || sort_keys_have(keys, SORT_ADDRESS_TO);
    tree_init(&table->tree);
    vector_at(&table->steps, 0);
    vector_each(bucket, &builder.profile->buckets)
        if (bucket_event(builder.profile, bucket) == event)
            add_bucket(&builder, bucket);

    intern_cleanup(&builder.key_ids);
    vector_free(&builder.label_keys);
    vector_free(&builder.frame_keys);
    vector_free(&builder.roots);
    map_cleanup(&builder.row_numbers);
    map_cleanup(&builder.step_ids);
    projection_cleanup(&builder.projection);
    tree_link(&table->tree);
    sum_totals(table);
}

void table_cleanup(struct table *table)
{
    vector_each(row, &table->rows)
        vector_free(&row->nodes);
    vector_free(&table->rows);
    tree_cleanup(&table->tree);
    vector_free(&table->steps);
    vector_free(&table->totals);
    vector_free(&table->selves);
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
