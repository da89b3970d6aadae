#include "symbolize/sampled_code.h"

#include "symbolize/name_export.h"

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

json_t *sampled_code_names(const struct sampled_code *code, const struct modules *modules,
                           bool with_lines)
{
    json_t *names = json_object();
    /* Modules with one key, such as two copies of a library, share one table. */
    OWNED(intern) struct intern_table keys = {0};
    OWNED(vector)
    VECTOR(struct {
        struct module *module;
        u64_vector offsets;
    }) groups = {0};
    for (size_t id = 0; id < code->modules.count; id++) {
        struct module *module = modules->all.items[id];
        if (!code->modules.items[id].offsets.count)
            continue;
        __auto_type group = vector_at(&groups, intern_string(&keys, module->key) - 1);
        group->module = group->module ?: module;
        map_each(entry, &code->modules.items[id].offsets)
            vector_push(&group->offsets, entry->key);
    }
    vector_each(group, &groups) {
        vector_sort(&group->offsets, ascending);
        json_t *table = module_export_names(group->module, &group->offsets, with_lines);
        if (table)
            json_object_set_new_nocheck(names, group->module->key, table);
        vector_free(&group->offsets);
    }
    return names;
}

void sampled_code_cleanup(struct sampled_code *code)
{
    vector_each(module, &code->modules)
        map_cleanup(&module->offsets);
    vector_free(&code->modules);
}
