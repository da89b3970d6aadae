#include "space/kernel_code.h"

#include "store/host.h"

enum {
    PAGE = 4096,
    KASLR_STEP = 2 << 20,
    /* perf ends the kernel's mapping at a symbol; old versions at the first module, far away. */
    LARGEST_KERNEL_IMAGE = 96 << 20,
    ENOUGH_PERCENT = 80,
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
    bool ends_at_symbol = kernel->length && kernel->length < LARGEST_KERNEL_IMAGE &&
                          kernel->start + kernel->length < X86_MODULE_AREA;
    if (!ends_at_symbol || kernel->length == text_end - reference)
        return true;
    return data_end && kernel->length == data_end - reference;
}

static bool is_recorded_kernel(const struct modules *modules, const struct kernel_table *table)
{
    const struct kallsyms *symbols = table->symbols;
    const char *fingerprint = json_string_value(modules_carried(modules, "kernel_fingerprint"));
    bool is_same = has_recorded_shape(
        modules->kernel, kallsyms_address(symbols, modules->kernel_reference),
        kallsyms_address(symbols, "_etext"), kallsyms_address(symbols, "_edata"));
    if (is_same && fingerprint && !table->is_live)
        is_same = strtoull(fingerprint, NULL, 16) == kallsyms_fingerprint(kallsyms_text(symbols));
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
    kernel->kernel_symbols = kallsyms_functions(table.symbols, NULL);
    kernel->kernel_symbols_base = kallsyms_address(table.symbols, kernel->owner->kernel_reference);
    kernel->names_origin = table.origin;
}

static uint64_t first_function(const struct symbol_table *functions)
{
    vector_each(symbol, &functions->symbols)
        if (*symbol->name)
            return symbol->start;
    return 0;
}

static bool has_function_at_start(const struct symbol_table *functions, uint64_t start)
{
    size_t rank = vector_rank(&functions->symbols, start, start + PAGE - 1);
    return rank && functions->symbols.items[rank - 1].start >= start;
}

static void find_module_symbols(struct module *module)
{
    const struct modules *modules = module->owner;
    size_t length = strlen(module->name);
    OWNED(free) char *name = length > 2 ? xstrndup(module->name + 1, length - 2) : xstrdup("");
    struct kernel_table table;
    for (size_t index = 0; module->start && next_table(modules, &index, &table);) {
        const struct symbol_table *functions = kallsyms_functions(table.symbols, name);
        if (!functions)
            continue;
        struct build_id loaded = host_module_build_id(name);
        if (kallsyms_address(table.symbols, modules->kernel_reference) != modules->kernel->start) {
            module->doubt =
                arena_format(&module->text, "%s is from another boot, where modules lie elsewhere",
                             table.origin);
        } else if (!has_function_at_start(functions, module->start) ||
                   (table.is_live && module->request.build_id.size &&
                    !build_id_equal(&loaded, &module->request.build_id))) {
            module->doubt =
                arena_format(&module->text, "%s is from another load of the module", table.origin);
        } else {
            module->kernel_symbols = functions;
            module->kernel_symbols_base = module->start;
            module->names_origin = table.origin;
            module->doubt = NULL;
            return;
        }
    }
}

void kernel_code_find_symbols(struct module *module)
{
    if (module->kind == MODULE_KERNEL)
        find_core_symbols(module);
    else
        find_module_symbols(module);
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
    return has_recorded_shape(kernel, *base, text_end, data_end);
}

/* Every kernel stack starts in one of a few functions, which pins down a hidden KASLR offset. */
static bool is_entry_point(const char *name)
{
    static const char *const prefixes[] = {
        "entry_SYS", "asm_",     "ret_from_", "secondary_startup_64", "common_startup_64",
        "el0t_",     "el0_sync", "el0_irq",   "__secondary_switched", "__primary_switched"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_starts(name, prefixes[i]))
            return true;
    return false;
}

static size_t count_named(const struct symbol_table *functions, const u64_vector *addresses,
                          uint64_t slide, bool (*counts)(const char *))
{
    size_t count = 0;
    vector_each(address, addresses) {
        const struct symbol *symbol = symbol_table_find(functions, *address - slide).best;
        count += symbol && (!counts || counts(symbol->name));
    }
    return count;
}

static bool is_enough(size_t part, size_t whole)
{
    return whole && part * 100 >= whole * ENOUGH_PERCENT;
}

static bool infer_slide(const struct symbol_table *functions, const struct survey *survey,
                        uint64_t *slide)
{
    enum { ROOTS_TRIED = 8 };
    const u64_vector *roots = &survey->kernel_roots;
    vector_each(entry, &functions->symbols) {
        if (!is_entry_point(entry->name))
            continue;
        for (size_t i = 0; i < roots->count; i += roots->count / ROOTS_TRIED + 1) {
            *slide = (roots->items[i] - entry->start) / KASLR_STEP * KASLR_STEP;
            if (roots->items[i] - *slide < entry->end &&
                is_enough(count_named(functions, roots, *slide, is_entry_point), roots->count))
                return true;
        }
    }
    return false;
}

static bool is_recorded_boot(const struct modules *modules)
{
    const char *recorded = json_string_value(modules_carried(modules, "boot_id"));
    OWNED(free) char *running = host_boot_id();
    return recorded && running && text_equal(recorded, running);
}

static void recover_modules(struct modules *modules, const struct kallsyms *symbols,
                            recovered_mappings *mappings)
{
    const char *name;
    for (size_t i = 0; (name = kallsyms_module(symbols, i)); i++) {
        const struct symbol_table *functions = kallsyms_functions(symbols, name);
        /* These are scattered among the real modules, and come and go. */
        if (!functions || text_equal(name, "bpf") || text_starts(name, "__builtin__"))
            continue;
        uint64_t start = first_function(functions) / PAGE * PAGE, last = start;
        vector_each(symbol, &functions->symbols)
            if (*symbol->name)
                last = symbol->start;
        if (start)
            vector_push(mappings, {arena_format(&modules->text, "[%s]", name), start,
                                   roundup(last + 1, PAGE) - start});
    }
}

static void add_kernel(struct modules *modules, uint64_t start, uint64_t length,
                       recovered_mappings *mappings)
{
    vector_push(
        mappings,
        {arena_format(&modules->text, KERNEL_PATH "%s", modules->kernel_reference), start, length});
}

static bool recover_from_table(struct modules *modules, const struct kernel_table *table,
                               recovered_mappings *mappings)
{
    const struct symbol_table *functions = kallsyms_functions(table->symbols, NULL);
    uint64_t slide = 0, reference = kallsyms_address(table->symbols, modules->kernel_reference);
    if (!table->is_live || !is_recorded_boot(modules)) {
        const struct survey *survey =
            modules->survey ? modules->survey(modules->survey_context) : NULL;
        bool has_chains = survey && survey->kernel_roots.count;
        if (has_chains
                ? !infer_slide(functions, survey, &slide)
                : !table->is_from_user ||
                      (survey && !count_named(functions, &survey->kernel_addresses, 0, NULL))) {
            store_entry_refuse(kernel_entry(modules),
                               has_chains ? "%s does not fit the recorded stacks"
                                          : "%s cannot be shown to be of the recorded boot",
                               table->origin);
            return false;
        }
        if (!has_chains)
            modules->kernel->doubt =
                "with hidden addresses and no call chains, nothing shows that --kallsyms is of the "
                "recorded boot; if it is not, the names are wrong";
    }
    add_kernel(modules, reference + slide, kallsyms_address(table->symbols, "_etext") - reference,
               mappings);
    if (!slide)
        recover_modules(modules, table->symbols, mappings);
    return true;
}

static void recover_from_image(struct modules *modules, recovered_mappings *mappings)
{
    struct store_entry *entry = store_find(modules->store, &modules->kernel->request);
    uint64_t reference, text_end, slide;
    if (!entry->object ||
        !object_symbol_address(entry->object, modules->kernel_reference, &reference) ||
        !object_symbol_address(entry->object, "_etext", &text_end))
        return;
    const struct survey *survey = modules->survey ? modules->survey(modules->survey_context) : NULL;
    if (survey && infer_slide(object_symbols(entry->object), survey, &slide))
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
    json_array_foreach(modules_carried(modules, "kernel_layout"), i, mapping) {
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
