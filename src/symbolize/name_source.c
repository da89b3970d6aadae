#include "symbolize/name_source.h"

#include "symbolize/jit_code.h"
#include "symbolize/kernel_code.h"

static const struct named_range *range_at_offset(const struct module *module, uint64_t offset,
                                                 uint64_t *address)
{
    *address = offset;
    return name_table_find(&module->names->table, offset, 0, NULL);
}

static void bind_jit(struct module *module)
{
    if (module->names->are_carried)
        jit_code_supplement(module);
    else
        jit_code_find(module);
}

/* A module's own file is of the right build, which a table may not be. */
static void bind_kernel_module(struct module *module)
{
    if (module->names->are_carried)
        return;
    struct object *object = module_find_object(module);
    if (!object || object_naming_level(object) < NAMES_ALL)
        kernel_code_find_symbols(module);
}

static void bind_vmlinux(struct module *module)
{
    if (store_options(module->owner->store)->vmlinux)
        bind_kernel_module(module);
    else if (!module->names->are_carried)
        kernel_code_find_symbols(module);
}

static void bind_kernel_symbol(struct module *module)
{
    struct module_names *names = module->names;
    if (names->are_carried)
        return;
    name_table_add(&names->table, 0, UINT64_MAX, 0, &(struct function_entry){.name = module->name});
    name_table_sort(&names->table);
    names->origin = "the recording";
}

static const struct name_source sources[MODULE_KINDS] = {
    [MODULE_UNKNOWN] = {false, NULL, range_at_offset},
    [MODULE_SPECIAL] = {false, NULL, range_at_offset},
    [MODULE_FILE] = {true, NULL, range_at_offset},
    [MODULE_VDSO] = {true, NULL, range_at_offset},
    [MODULE_JIT] = {false, bind_jit, jit_code_range},
    [MODULE_KERNEL] = {true, bind_vmlinux, range_at_offset},
    [MODULE_KERNEL_MODULE] = {true, bind_kernel_module, range_at_offset},
    [MODULE_KERNEL_SYMBOL] = {false, bind_kernel_symbol, range_at_offset},
};

const struct name_source *name_source_of(const struct module *module)
{
    return &sources[module->kind];
}

struct object *module_find_object(struct module *module)
{
    struct found_file *file = &module->names->file;
    if (!file->entry && name_source_of(module)->may_have_file) {
        file->entry = store_find(module->owner->store, &module->request);
        struct object *image = module_is_vmlinux(module) ? file->entry->object : NULL;
        file->has_image_base =
            image && module->start && kernel_code_image_base(module, image, &file->image_base);
        if (image && module->start && !file->has_image_base)
            store_entry_refuse(file->entry, "%s is another kernel's", object_file(image)->path);
    }
    return file->entry && (!module_is_vmlinux(module) || file->has_image_base) ? file->entry->object
                                                                               : NULL;
}

static const json_t *carried_names(const struct module *module)
{
    const struct modules *modules = module->owner;
    return json_object_get(json_object_get(modules->archived, "names"), module->key)
               ?: json_object_get(modules->header->facts.names, module->key);
}

void module_bind_names(struct module *module)
{
    struct module_names *names = module->names;
    if (names->is_bound)
        return;
    names->is_bound = true;
    const json_t *carried = carried_names(module);
    if (carried) {
        name_table_from_json(&names->table, carried);
        names->are_carried = true;
        names->origin = "the recording";
        const json_t *warnings = json_object_get(module->owner->archived, "warnings");
        names->advice.warning =
            names->advice.warning ?: json_string_value(json_object_get(warnings, module->key));
    }
    if (name_source_of(module)->bind)
        name_source_of(module)->bind(module);
}
