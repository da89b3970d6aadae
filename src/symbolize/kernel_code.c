#include "symbolize/kernel_code.h"

#include "os/host.h"
#include "symbolize/kernel_slide.h"
#include "symbolize/module_names.h"

enum {
    PAGE = 4096,
    /* perf ends the kernel's mapping at a symbol; old versions at the first module, far away. */
    MAX_KERNEL_IMAGE_SIZE = 96 << 20,
};
#define X86_MODULE_AREA UINT64_C(0xffffffffc0000000)

static struct store_entry *kernel_entry(const struct modules *modules)
{
    return store_entry_for(modules->store, &modules->kernel->request);
}

/* Whether a kernel's labels agree with the recorded mapping. `data_end` may be 0. */
static bool has_recorded_shape(const struct module *kernel, uint64_t reference, uint64_t text_end,
                               uint64_t data_end)
{
    if (!reference || (kernel->start && (kernel->start - reference) % PAGE))
        return false;
    bool ends_at_symbol = kernel->length && kernel->length < MAX_KERNEL_IMAGE_SIZE &&
                          kernel->start + kernel->length < X86_MODULE_AREA;
    if (!ends_at_symbol || kernel->length == text_end - reference)
        return true;
    return data_end && kernel->length == data_end - reference;
}

static const struct prescan *prescan_of(const struct modules *modules)
{
    return modules->prescan ? modules->prescan(modules->prescan_context) : NULL;
}

/* x86 pads its code to 2 MB before the entry points, so two builds often end at the same place. */
static bool fits_chains(const struct module *kernel, const struct symbol_table *functions,
                        uint64_t reference)
{
    const struct prescan *prescan = kernel->start && functions ? prescan_of(kernel->owner) : NULL;
    return !prescan || !kernel_slide_is_refuted(functions, prescan, kernel->start - reference);
}

static bool is_recorded_kernel(const struct modules *modules, const struct kernel_table *table)
{
    const struct kallsyms *symbols = table->symbols;
    uint64_t fingerprint = modules->header->facts.kernel_fingerprint;
    bool is_same = has_recorded_shape(
        modules->kernel, kallsyms_address(symbols, modules->kernel_reference),
        kallsyms_address(symbols, "_etext"), kallsyms_address(symbols, "_edata"));
    if (is_same && fingerprint && !table->is_live)
        is_same = fingerprint == kallsyms_fingerprint(kallsyms_text(symbols));
    /* The other tables were found by the kernel's build-id. */
    if (is_same && !fingerprint && (table->is_from_user || !modules->kernel->request.build_id.size))
        is_same = fits_chains(modules->kernel, kallsyms_functions(symbols, NULL),
                              kallsyms_address(symbols, modules->kernel_reference));
    if (!is_same)
        store_entry_refuse(kernel_entry(modules),
                           "%s is another kernel's, or part of it is missing", table->origin);
    return is_same;
}

/* The best table of the recorded kernel from `*index` on. */
static bool next_table(const struct modules *modules, size_t *index, struct kernel_table *table)
{
    while (store_kernel_table(kernel_entry(modules), (*index)++, table))
        if (is_recorded_kernel(modules, table))
            return true;
    return false;
}

static void find_core_symbols(struct module *kernel)
{
    struct kernel_table table;
    size_t index = 0;
    if (!kernel->start || !next_table(kernel->owner, &index, &table))
        return;
    kernel->names->kernel_symbols = kallsyms_functions(table.symbols, NULL);
    kernel->names->kernel_symbols_base =
        kallsyms_address(table.symbols, kernel->owner->kernel_reference);
    kernel->names->origin = table.origin;
}

static uint64_t first_function(const struct symbol_table *functions)
{
    vector_each(symbol, &functions->symbols)
        if (*symbol->name)
            return symbol->start;
    return 0;
}

/* Why a table that lists the module cannot name it; NULL if it can. */
static const char *why_not_recorded_load(const struct module *module, const char *name,
                                         const struct kernel_table *table)
{
    const struct modules *modules = module->owner;
    if (kallsyms_address(table->symbols, modules->kernel_reference) != modules->kernel->start)
        return "is from another boot, where modules lie elsewhere";
    if (first_function(kallsyms_functions(table->symbols, name)) - module->start >= PAGE)
        return "is from another load of the module";
    if (!table->is_live || !module->request.build_id.size)
        return NULL;
    struct build_id loaded = host_module_build_id(name);
    return build_id_equal(&loaded, &module->request.build_id) ? NULL
                                                              : "has another build of the module";
}

static void find_module_symbols(struct module *module)
{
    size_t length = strlen(module->name);
    OWNED(free) char *name = length > 2 ? xstrndup(module->name + 1, length - 2) : xstrdup("");
    const char *warning = NULL;
    struct kernel_table table;
    for (size_t index = 0; module->start && next_table(module->owner, &index, &table);) {
        if (!kallsyms_functions(table.symbols, name))
            continue;
        const char *why = why_not_recorded_load(module, name, &table);
        if (why && !module->names->kernel_symbols)
            warning = arena_format(&module->names->text, "%s %s", table.origin, why);
        if (why)
            continue;
        module->names->kernel_symbols = kallsyms_functions(table.symbols, name);
        module->names->kernel_symbols_base = module->start;
        module->names->origin = table.origin;
        warning = NULL;
        if (table.is_live || table.is_from_user)
            break;
        /* A cache has one table a kernel, and a rebuilt module is loaded where the old one was. */
        warning = arena_format(&module->names->text, "%s may be of another build of the module",
                               table.origin);
    }
    module->names->advice.warning = warning ?: module->names->advice.warning;
}

void kernel_code_find_symbols(struct module *module)
{
    if (module_is_vmlinux(module))
        find_core_symbols(module);
    else if (text_equal(module->path, CHANGING_MODULE))
        module->names->advice.warning = "a module was loaded or removed here at about that time";
    else if (text_equal(module->path, UNPLACED_MODULES))
        module->names->advice.warning =
            "kernel addresses were hidden while recording, and no table of that boot "
            "says which module or BPF program lay here";
    else
        find_module_symbols(module);
}

void kernel_code_use_symbols(struct module *module, const struct symbol_table *functions)
{
    struct module_names *names = module->names;
    names->is_bound = true;
    names->kernel_symbols = names->kernel_symbols ?: functions;
    names->kernel_symbols_base = module->start;
}

bool kernel_code_image_base(const struct module *kernel, struct object *image, uint64_t *base)
{
    uint64_t text_end = 0, data_end = 0;
    if (!object_symbol_address(image, kernel->owner->kernel_reference, base))
        return false;
    if (kernel->request.build_id.size)
        return true;
    object_symbol_address(image, "_etext", &text_end);
    object_symbol_address(image, "_edata", &data_end);
    return has_recorded_shape(kernel, *base, text_end, data_end) &&
           fits_chains(kernel, object_symbols(image), *base);
}

static bool is_recorded_boot(const struct modules *modules)
{
    const char *recorded = modules->header->facts.boot_id;
    OWNED(free) char *running = host_boot_id();
    return recorded && running && text_equal(recorded, running);
}

static void recover_modules(struct modules *modules, const struct kernel_table *table,
                            recovered_mappings *mappings)
{
    const char *name;
    for (size_t i = 0; (name = kallsyms_module(table->symbols, i)); i++) {
        const struct symbol_table *functions = kallsyms_functions(table->symbols, name);
        /* These are scattered among the real modules, and come and go. */
        if (!functions || text_equal(name, "bpf") || text_starts(name, "__builtin__"))
            continue;
        uint64_t start = first_function(functions) / PAGE * PAGE, end = start;
        vector_each(symbol, &functions->symbols)
            if (*symbol->name)
                end = symbol->end;
        if (!start)
            continue;
        struct mapping_record mapping = {.start = start,
                                         .length = end - start,
                                         .path = arena_format(&modules->text, "[%s]", name),
                                         .in_kernel = true,
                                         .is_code = true};
        vector_push(mappings, {mapping.path, mapping.start, mapping.length});
        modules_for_mapping(modules, &mapping)->names->advice.warning =
            arena_format(&modules->text,
                         "addresses were hidden, so its names hold only if it lay where %s has it",
                         table->origin);
    }
}

static void add_kernel(struct modules *modules, uint64_t start, uint64_t length,
                       recovered_mappings *mappings)
{
    vector_push(mappings, {UNPLACED_MODULES, 0, UINT64_MAX}); /* what no later mapping covers */
    vector_push(
        mappings,
        {arena_format(&modules->text, KERNEL_PATH "%s", modules->kernel_reference), start, length});
}

/* Why a table that may be of any boot cannot be placed; NULL if it can. */
static const char *why_unplaced(struct modules *modules, const struct kernel_table *table,
                                uint64_t *slide)
{
    const struct symbol_table *functions = kallsyms_functions(table->symbols, NULL);
    const struct prescan *prescan = prescan_of(modules);
    if (prescan && prescan->kernel_roots.count)
        return kernel_slide_infer(functions, prescan, slide) ? NULL
                                                             : "does not fit the recorded stacks";
    if (!table->is_from_user || (prescan && !kernel_slide_names(functions, prescan, 0)))
        return "cannot be shown to be of the recorded boot";
    modules->kernel->names->advice.warning =
        "with hidden addresses and no call chains, nothing shows that "
        "--kallsyms is of the recorded boot; if it is not, the names are wrong";
    return NULL;
}

static void recover_from_table(struct modules *modules, const struct kernel_table *table,
                               recovered_mappings *mappings)
{
    uint64_t slide = 0, reference = kallsyms_address(table->symbols, modules->kernel_reference);
    const char *why =
        table->is_live && is_recorded_boot(modules) ? NULL : why_unplaced(modules, table, &slide);
    if (why) {
        store_entry_refuse(kernel_entry(modules), "%s %s", table->origin, why);
        return;
    }
    add_kernel(modules, reference + slide, kallsyms_address(table->symbols, "_etext") - reference,
               mappings);
    if (!slide)
        recover_modules(modules, table, mappings);
}

static void recover_from_image(struct modules *modules, recovered_mappings *mappings)
{
    struct store_entry *entry = store_find(modules->store, &modules->kernel->request);
    uint64_t reference, text_end, slide;
    if (!entry->object ||
        !object_symbol_address(entry->object, modules->kernel_reference, &reference) ||
        !object_symbol_address(entry->object, "_etext", &text_end))
        return;
    const struct prescan *prescan = prescan_of(modules);
    if (prescan && kernel_slide_infer(object_symbols(entry->object), prescan, &slide))
        add_kernel(modules, reference + slide, text_end - reference, mappings);
    else
        store_entry_refuse(
            entry,
            "%s cannot be placed: that takes call chains that fit it, or the boot's kallsyms",
            object_file(entry->object)->path);
}

void kernel_code_recover(struct modules *modules, recovered_mappings *mappings)
{
    size_t i;
    json_t *mapping;
    json_array_foreach(json_object_get(modules->archived, "kernel_layout"), i, mapping) {
        const char *path;
        json_int_t start, length;
        if (json_unpack(mapping, "[sII]", &path, &start, &length) == 0)
            vector_push(mappings, {path, (uint64_t)start, (uint64_t)length});
    }
    struct kernel_table table;
    for (size_t index = 0; !mappings->count && next_table(modules, &index, &table);)
        recover_from_table(modules, &table, mappings);
    if (!mappings->count)
        recover_from_image(modules, mappings);
}
