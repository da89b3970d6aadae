#include "symbolize/name_export.h"

#include "symbolize/jit_code.h"
#include "symbolize/module_names.h"
#include "symbolize/naming.h"

DEFINE_ORDER(by_site_start, struct site, start)

typedef VECTOR(struct site) sampled_addresses;

/* Keeps every range over a sampled address, so that rivals stay rivals. */
static void export_ranges_over(const sampled_addresses *sampled, const struct name_table *names,
                               uint64_t until, struct name_table *out)
{
    vector_each(range, &names->ranges) {
        size_t rank = vector_rank(sampled, start, range->end - 1);
        if (range->end > range->start && range->since <= until && rank &&
            sampled->items[rank - 1].start >= range->start)
            name_table_copy_range(out, names, range);
    }
}

static void export_jit_ranges(const struct module *module, const u64_vector *offsets,
                              struct name_table *out)
{
    OWNED(vector) sampled_addresses sampled = {0};
    vector_each(offset, offsets)
        jit_code_range(module, *offset, &vector_at(&sampled, sampled.count)->start);
    vector_sort(&sampled, by_site_start);
    for (uint64_t until = UINT64_MAX; module && sampled.count; module = module->jit->parent) {
        export_ranges_over(&sampled, &module->names->table, until, out);
        size_t left = 0;
        vector_each(address, &sampled)
            if (!name_table_find(&module->names->table, address->start, 0, NULL))
                sampled.items[left++] = *address;
        sampled.count = left;
        until = module->jit->born;
    }
}

static void export_functions(struct module *module, const u64_vector *offsets, bool with_lines,
                             struct name_table *out)
{
    OWNED(vector) source_frames frames = {0};
    vector_each(offset, offsets) {
        struct location location = {module, *offset};
        struct symbol symbol = location_symbol(location);
        uint64_t address;
        if (!symbol.is_named &&
            (module_in_kernel(module) ||
             (!module->names->are_carried && !location_object(location, &address))))
            continue;
        struct distinction distinction = symbol_distinction(&symbol);
        struct named_range *last = out->ranges.count ? vector_last(&out->ranges) : NULL;
        if (last && last->function.start == symbol.start &&
            text_equal(last->function.name, symbol.name))
            last->end = *offset + 1;
        else
            name_table_add(
                out, *offset, *offset + 1, 0,
                &(struct function_entry){symbol.start, symbol.name, symbol.source_file,
                                         symbol.is_ambiguous, !symbol.is_named,
                                         distinction_is_empty(&distinction) ? NULL : &distinction});
        frames.count = 0;
        if (with_lines)
            location_frames(location, &frames);
        if (frames.count || vector_last(&out->ranges)->site_count)
            name_table_add_site(out, *offset, frames.items, frames.count);
    }
}

json_t *module_export_names(struct module *module, const u64_vector *offsets, bool with_lines)
{
    OWNED(name_table) struct name_table table = {0};
    if (module_is_jit(module))
        export_jit_ranges(module, offsets, &table);
    else if (!module_is_kernel_symbol(module))
        export_functions(module, offsets, with_lines, &table);
    return table.ranges.count ? name_table_to_json(&table) : NULL;
}
