#include "klog/resolve/live_stack.h"

#include "base/text.h"

static bool are_same_modules(const host_modules *a, const host_modules *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (a->items[i].start != b->items[i].start ||
            !text_equal(a->items[i].name, b->items[i].name))
            return false;
    return a->count == b->count;
}

static void refresh(struct live_symbols *symbols)
{
    OWNED(vector) host_modules modules = {0};
    host_list_modules(&modules);
    if ((symbols->table && are_same_modules(&modules, &symbols->modules)) ||
        !host_shows_kernel_addresses())
        return;
    live_symbols_cleanup(symbols);
    vector_append(&symbols->modules, modules.items, modules.count);
    error_free(kallsyms_load("/proc/kallsyms", &symbols->table));
}

static const char *module_at(const struct live_symbols *symbols, uint64_t address)
{
    const struct host_module *nearest = NULL;
    /* A size also counts data that lies elsewhere, so it can reach over the next module. */
    vector_each(module, &symbols->modules)
        if (address - module->start < module->size && (!nearest || module->start > nearest->start))
            nearest = module;
    return nearest ? nearest->name : NULL;
}

static struct klog_frame frame_at(const struct live_symbols *symbols, uint64_t address,
                                  struct arena *arena)
{
    const char *module = module_at(symbols, address);
    const struct symbol_table *functions =
        symbols->table ? kallsyms_functions(symbols->table, module) : NULL;
    const struct symbol_entry *symbol =
        functions ? symbol_table_find(functions, address - 1).best : NULL;
    if (!symbol)
        return (struct klog_frame){.address = address};
    return (struct klog_frame){
        .symbol = arena_string(arena, symbol->name),
        .module = module ? arena_string(arena, module) : NULL,
        .offset = (uint32_t)(address - symbol->start),
        .build_id = module ? host_module_build_id(module) : (struct build_id){0},
    };
}

void live_stack_report(struct live_symbols *symbols, const uint64_t *addresses, size_t room,
                       struct klog_report *report)
{
    refresh(symbols);
    report->kind = KLOG_WARNING;
    report->release = arena_string(&report->arena, host_names().release);
    report->build_id = host_kernel_build_id();
    for (size_t i = 0; i < room && addresses[i]; i++)
        vector_push(&report->frames, frame_at(symbols, addresses[i], &report->arena));
    vector_push(&report->stacks, (struct klog_stack){.count = report->frames.count});
}

void live_symbols_cleanup(struct live_symbols *symbols)
{
    kallsyms_free(TAKE(symbols->table));
    vector_free(&symbols->modules);
}
