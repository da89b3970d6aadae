#include "view/export/folded.h"

#include "profile/model/apportion.h"

/* The stacks by printed name, in which a function and its inlined copies are one. */
struct stack_folder {
    struct intern_table names;
    struct stack_tree lines;
    VECTOR(struct weight) own; /* by line */
};

static uint32_t name_id(struct stack_folder *folder, const char *name)
{
    OWNED(free) char *text = text_printable(*name ? name : "[empty]");
    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ':';
    return intern_string(&folder->names, text);
}

static void fold_table(struct stack_folder *folder, const struct table *table)
{
    OWNED(free) uint32_t *names = xcalloc(table->functions->all.count, sizeof(*names));
    OWNED(free) uint32_t *lines = xcalloc(tree_size(&table->tree), sizeof(*lines));
    tree_init(&folder->lines);
    for (uint32_t id = 1; id < tree_size(&table->tree); id++) {
        struct table_step step = table_step(table, id);
        if (!step.function)
            names[0] =
                name_id(folder, row_value(table, &table->rows.items[step.row - 1], SORT_COMM).text);
        else if (!names[step.function])
            names[step.function] =
                name_id(folder, table->functions->all.items[step.function].name_alone);
        uint32_t caller = lines[tree_caller(&table->tree, id)];
        lines[id] = tree_extend(&folder->lines, caller, names[step.function]);
        weight_add(vector_at(&folder->own, lines[id]), table->totals.items[id]);
        weight_subtract(&folder->own.items[caller], table->totals.items[id]);
    }
    tree_link(&folder->lines);
}

/* By line. To be freed. Depth first, so that rounding moves no caller's total by a whole sample. */
static uint64_t *count_lines(const struct stack_folder *folder, struct weight whole,
                             enum folded_count count)
{
    uint64_t *counts = xcalloc(tree_size(&folder->lines), sizeof(*counts));
    struct apportioner apportioner = {.whole = whole};
    for (uint32_t id = 0; (id = tree_next(&folder->lines, id));) {
        struct weight own = folder->own.items[id];
        counts[id] = count == FOLDED_SAMPLES  ? own.samples
                     : count == FOLDED_PERIOD ? own.period
                                              : apportion_next(&apportioner, own);
    }
    return counts;
}

void folded_print(FILE *out, const struct functions *functions, uint32_t event,
                  enum folded_count count)
{
    OWNED(table) struct table table;
    table_build(&table, functions, event, &(struct sort_keys){{SORT_COMM}, 1});
    struct stack_folder folder = {0};
    fold_table(&folder, &table);
    OWNED(free) uint64_t *counts = count_lines(&folder, table.totals.items[0], count);
    OWNED(vector) u32_vector path = {0};
    for (uint32_t id = 1; id < tree_size(&folder.lines); id++) {
        if (!counts[id])
            continue;
        for (uint32_t at = id; at; at = tree_caller(&folder.lines, at))
            vector_push(&path, tree_key(&folder.lines, at));
        while (path.count) {
            const struct interned *name = &folder.names.values.items[path.items[--path.count] - 1];
            fwrite_unlocked(name->bytes, 1, name->size, out);
            fputc_unlocked(path.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", counts[id]);
    }
    intern_cleanup(&folder.names);
    tree_cleanup(&folder.lines);
    vector_free(&folder.own);
}
