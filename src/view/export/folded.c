#include "view/export/folded.h"

#include "profile/model/apportion.h"

/* The stacks by printed name, in which a function and its inlined copies are one. */
struct folded_line {
    uint32_t parent, name, first_child, next_sibling;
    struct weight own;
    uint64_t count;
};

struct stack_folder {
    struct intern_table names;
    struct map children;
    VECTOR(struct folded_line) lines; /* 0 is the root */
};

static uint32_t name_id(struct stack_folder *folder, const char *name)
{
    OWNED(free) char *text = text_printable(*name ? name : "[empty]");
    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ':';
    return intern_string(&folder->names, text);
}

static uint32_t child_line(struct stack_folder *folder, uint32_t parent, uint32_t name)
{
    uint32_t *id = map_slot(&folder->children, pair_key(parent, name));
    if (!*id) {
        *id = (uint32_t)folder->lines.count;
        vector_push(&folder->lines, {.parent = parent,
                                     .name = name,
                                     .next_sibling = folder->lines.items[parent].first_child});
        folder->lines.items[parent].first_child = *id;
    }
    return *id;
}

static void fold_table(struct stack_folder *folder, const struct table *table)
{
    OWNED(free) uint32_t *names = xcalloc(table->functions->all.count, sizeof(*names));
    OWNED(free) uint32_t *lines = xcalloc(table->nodes.count, sizeof(*lines));
    vector_at(&folder->lines, 0);
    for (uint32_t id = 1; id < table->nodes.count; id++) {
        const struct table_node *node = &table->nodes.items[id];
        if (!node->function)
            names[0] = name_id(folder,
                               row_value(table, &table->rows.items[node->row - 1], SORT_COMM).text);
        else if (!names[node->function])
            names[node->function] =
                name_id(folder, table->functions->all.items[node->function].name_alone);
        lines[id] = child_line(folder, lines[node->parent], names[node->function]);
        weight_add(&folder->lines.items[lines[id]].own, node->total);
        weight_add(&folder->lines.items[lines[node->parent]].own,
                   (struct weight){-node->total.samples, -node->total.period});
    }
}

/* Depth first, so that rounding moves no caller's total by a whole sample. */
static void count_lines(struct folded_line *lines, struct weight whole, enum folded_count count)
{
    struct apportioner apportioner = {.whole = whole};
    for (uint32_t id = lines[0].first_child; id;) {
        lines[id].count = count == FOLDED_SAMPLES  ? lines[id].own.samples
                          : count == FOLDED_PERIOD ? lines[id].own.period
                                                   : apportion_next(&apportioner, lines[id].own);
        uint32_t next = lines[id].first_child;
        for (; id && !next; id = lines[id].parent)
            next = lines[id].next_sibling;
        id = next;
    }
}

void folded_print(FILE *out, const struct functions *functions, uint32_t event,
                  enum folded_count count)
{
    OWNED(table) struct table table;
    table_build(&table, functions, event, &(struct sort_keys){{SORT_COMM}, 1});
    struct stack_folder folder = {0};
    fold_table(&folder, &table);
    count_lines(folder.lines.items, table.nodes.items[0].total, count);
    OWNED(vector) u32_vector path = {0};
    for (uint32_t id = 1; id < folder.lines.count; id++) {
        if (!folder.lines.items[id].count)
            continue;
        for (uint32_t at = id; at; at = folder.lines.items[at].parent)
            vector_push(&path, folder.lines.items[at].name);
        while (path.count) {
            const struct interned *name = &folder.names.values.items[path.items[--path.count] - 1];
            fwrite_unlocked(name->bytes, 1, name->size, out);
            fputc_unlocked(path.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", folder.lines.items[id].count);
    }
    intern_cleanup(&folder.names);
    map_cleanup(&folder.children);
    vector_free(&folder.lines);
}
