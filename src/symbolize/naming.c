#include "symbolize/naming.h"

#include "object/elf/elf_functions.h"
#include "object/symbols/demangle.h"
#include "os/parallel.h"
#include "symbolize/jit_code.h"
#include "symbolize/kernel_code.h"
#include "symbolize/placement.h"

static bool may_have_file(const struct module *module)
{
    return module->kind == MODULE_FILE || module->kind == MODULE_VDSO ||
           module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE;
}

static struct object *find_object(struct module *module)
{
    if (!module->entry && may_have_file(module)) {
        module->entry = store_find(module->owner->store, &module->request);
        struct object *image = module->kind == MODULE_KERNEL ? module->entry->object : NULL;
        module->has_image_base =
            image && module->start && kernel_code_image_base(module, image, &module->image_base);
        if (image && module->start && !module->has_image_base)
            store_entry_refuse(module->entry, "%s is another kernel's", object_file(image)->path);
    }
    return module->entry && (module->kind != MODULE_KERNEL || module->has_image_base)
               ? module->entry->object
               : NULL;
}

struct object *module_object(struct module *module)
{
    LOCK_SCOPE(&module->mutex);
    return find_object(module);
}

static struct object *locate_in_object(struct module *module, uint64_t offset, uint64_t *address)
{
    struct object *object = find_object(module);
    *address = offset + module->image_base;
    if (!object || module_in_kernel(module))
        return object;
    return module_place(module, object, offset, address) ? object : NULL;
}

struct object *location_object(struct location location, uint64_t *address)
{
    LOCK_SCOPE(&location.module->mutex);
    return locate_in_object(location.module, location.offset, address);
}

static const json_t *carried_names(const struct module *module)
{
    const struct modules *modules = module->owner;
    return json_object_get(json_object_get(modules->archived, "names"), module->key)
               ?: json_object_get(json_object_get(modules->header->sonde, "names"), module->key);
}

static void bind_names(struct module *module)
{
    if (module->is_bound)
        return;
    module->is_bound = true;
    const json_t *carried = carried_names(module);
    if (carried) {
        name_table_from_json(&module->names, carried);
        module->names_are_carried = true;
        module->names_origin = "the recording";
        if (module->kind == MODULE_JIT)
            jit_code_supplement(module);
    } else if (module->kind == MODULE_JIT) {
        jit_code_find(module);
    } else if (module->kind == MODULE_KERNEL && !store_options(module->owner->store)->vmlinux) {
        kernel_code_find_symbols(module);
    } else if (module_in_kernel(module) && may_have_file(module)) {
        /* A module's own file is of the right build, which a table may not be. */
        struct object *object = find_object(module);
        if (!object || object_naming_level(object) < NAMES_ALL)
            kernel_code_find_symbols(module);
    }
}

struct location jit_location(struct module *module, uint64_t address, uint64_t time)
{
    uint64_t offset = 0;
    for (struct module *owner = module; owner; owner = owner->jit_parent) {
        LOCK_SCOPE(&owner->mutex);
        bind_names(owner);
        offset = jit_code_offset(owner, address, time);
        if (jit_code_is_named(offset))
            return (struct location){owner, offset};
        time = MIN(time, owner->jit_born);
    }
    return (struct location){module, offset};
}

static const struct named_range *own_range(struct module *module, uint64_t offset,
                                           uint64_t *address)
{
    *address = offset;
    return module->kind == MODULE_JIT ? jit_code_range(module, offset, address)
                                      : name_table_find(&module->names, offset, 0, NULL);
}

PRINTF_LIKE(2) static const char *make_name(struct module *module, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *name = xvformat(format, args);
    va_end(args);
    return intern_get(&module->made_names, intern_string(&module->made_names, name));
}

/* "libz.so.1" rather than "libz.so.1.2.13", and the address that objdump shows. */
static const char *stand_in_name(struct module *module, const struct object *object, uint64_t start)
{
    if (!module->short_name) {
        const char *soname = elf_file_soname(object_file(object));
        module->short_name =
            soname && *soname && text_starts(module->name, soname) ? soname : module->name;
    }
    uint32_t *id = map_slot(&module->stand_in_ids, start);
    if (!*id)
        *id = intern_string(&module->made_names,
                            make_name(module, "%s+0x%" PRIx64, module->short_name, start));
    return intern_get(&module->made_names, *id);
}

static const char *kernel_function_name(struct module *module, const char *symbol)
{
    if (!text_starts(symbol, "_R") && !text_starts(symbol, "_Z"))
        return symbol;
    OWNED(arena) struct arena scratch = {0};
    return make_name(module, "%s", demangle(&scratch, symbol));
}

/* `function->start` is set to an offset. */
static bool find_function(struct module *module, uint64_t offset, struct function_entry *function)
{
    uint64_t address;
    const struct named_range *range = own_range(module, offset, &address), *rival;
    if (range) {
        *function = range->function;
        function->start += offset - address;
        if (module->kind == MODULE_JIT &&
            name_table_find(&module->names, address, range->since, &rival) && rival) {
            function->name = make_name(module, "%s [ambiguous: %s]", function->name ?: "",
                                       rival->function.name ?: "");
            function->is_ambiguous = true;
            module->warning =
                module->jit_dump_path
                    ? "some addresses held several functions, and the jitdump's clock "
                      "is not the recording's; to fix: `perf record -k mono`"
                    : "some addresses held several functions, and a perf map has no "
                      "times; to fix: write a jitdump, as `node --perf-prof` does";
        }
        return true;
    }
    if (module->kind == MODULE_KERNEL_SYMBOL) {
        *function = (struct function_entry){.name = module->name};
        return true;
    }
    if (module->kernel_symbols) {
        const struct symbol_entry *symbol =
            symbol_table_find(module->kernel_symbols, offset + module->kernel_symbols_base).best;
        if (symbol)
            *function =
                (struct function_entry){.start = symbol->start - module->kernel_symbols_base,
                                        .name = kernel_function_name(module, symbol->name)};
        return symbol;
    }
    struct object *object = locate_in_object(module, offset, &address);
    if (!object || !object_function(object, address, function))
        return false;
    if (!function->name) {
        function->name = stand_in_name(module, object, function->start);
        function->is_stand_in = true;
    }
    function->start += offset - address;
    return true;
}

struct symbol location_symbol(struct location location)
{
    struct module *module = location.module;
    if (module->kind == MODULE_UNKNOWN)
        return (struct symbol){.name = module->name};
    LOCK_SCOPE(&module->mutex);
    bind_names(module);
    struct function_entry function;
    if (find_function(module, location.offset, &function) && function.name)
        return (struct symbol){function.name,         function.source_file,  function.start,
                               !function.is_stand_in, function.is_ambiguous, module,
                               function.distinction};
    uint64_t address;
    if (module_in_kernel(module) || !locate_in_object(module, location.offset, &address))
        address = location.offset;
    return (struct symbol){.name = make_name(module, "%s+0x%" PRIx64, module->name, address),
                           .start = location.offset};
}

/* A table that does not tell its functions apart may still have two of one name. */
static struct namesake_source carried_source(struct module *module)
{
    vector_each(range, &module->names.ranges)
        if (range->function.name)
            vector_push(&module->carried_symbols.symbols,
                        {range->function.start, range->function.start + 1, range->function.name,
                         range->function.source_file, .binding = BINDING_LOCAL});
    symbol_table_sort(&module->carried_symbols);
    return (struct namesake_source){&module->carried_symbols, .is_partial = true};
}

struct distinction symbol_distinction(const struct symbol *symbol)
{
    struct module *module = symbol->module;
    if (!symbol->is_named || !module || module->kind == MODULE_JIT)
        return (struct distinction){0};
    LOCK_SCOPE(&module->mutex);
    if (symbol->distinction)
        return *symbol->distinction;
    if (!module->kernel_symbols && !module->names_are_carried) {
        uint64_t address;
        struct object *object = locate_in_object(module, symbol->start, &address);
        return object ? object_distinguish(object, address) : (struct distinction){0};
    }
    uint64_t base = module->kernel_symbols ? module->kernel_symbols_base : 0;
    if (!module->namesakes)
        module->namesakes = namesakes_new(
            module->kernel_symbols ? (struct namesake_source){module->kernel_symbols, .base = base}
                                   : carried_source(module));
    return namesakes_distinguish(module->namesakes, symbol->start + base);
}

const char *symbol_name(const struct symbol *symbol)
{
    const char *name = symbol_distinction(symbol).name;
    const char *rivals = name && symbol->is_ambiguous ? strstr(symbol->name, " [ambiguous") : NULL;
    if (!rivals || strstr(name, " [ambiguous"))
        return name ?: symbol->name;
    LOCK_SCOPE(&symbol->module->mutex);
    return make_name(symbol->module, "%s%s", name, rivals);
}

void symbol_aliases(const struct symbol *symbol, string_vector *names)
{
    struct module *module = symbol->module;
    if (!symbol->is_named || !module)
        return;
    LOCK_SCOPE(&module->mutex);
    uint64_t address = symbol->start + module->kernel_symbols_base;
    const struct symbol_table *symbols = module->kernel_symbols;
    struct object *object = symbols ? NULL : locate_in_object(module, symbol->start, &address);
    symbols = object ? object_symbols(object) : symbols;
    struct symbol_group group =
        symbols ? symbol_table_find(symbols, address) : (struct symbol_group){0};
    OWNED(arena) struct arena scratch = {0};
    for (size_t i = 0; i < group.count && group.first->start == address; i++)
        vector_push(names, xstrdup(demangle(&scratch, group.first[i].name)));
}

/* Appends the frames that the module's own table has. Otherwise returns the object to ask. */
static struct object *frames_or_object(struct location location, source_frames *frames,
                                       uint64_t *address)
{
    struct module *module = location.module;
    LOCK_SCOPE(&module->mutex);
    bind_names(module);
    const struct named_range *range = own_range(module, location.offset, address);
    if (!range || !range->site_count)
        return locate_in_object(module, location.offset, address);
    name_table_frames(&module->names, range, *address, frames);
    return NULL;
}

void location_frames(struct location location, source_frames *frames)
{
    uint64_t address;
    struct object *object = frames_or_object(location, frames, &address);
    if (object)
        object_frames(object, address, frames);
}

bool location_line(struct location location, struct source_frame *frame)
{
    OWNED(vector) source_frames frames = {0};
    uint64_t address;
    struct object *object = frames_or_object(location, &frames, &address);
    if (frames.count)
        *frame = frames.items[0];
    return object ? object_line(object, address, frame) : frames.count > 0;
}

struct load_job {
    struct module *module; /* its symbols, or else */
    struct elf_file *file;
    struct elf_section *section;
    uint64_t size;
};

static void run_load_job(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const struct load_job *job = (const struct load_job *)context + index;
    if (!job->module) {
        elf_section_content(job->file, job->section);
        return;
    }
    location_symbol((struct location){job->module, job->module->file_offset});
    /* The first question about namesakes indexes all symbols. */
    if ((job->module->kind == MODULE_FILE || job->module->kernel_symbols) &&
        !job->module->names_are_carried)
        symbol_distinction(&(struct symbol){
            .start = job->module->file_offset, .is_named = true, .module = job->module});
}

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct load_job *)b)->size, ((const struct load_job *)a)->size);
}

void modules_load_ahead(struct module *const *modules, size_t count, bool lines)
{
    OWNED(vector) VECTOR(struct load_job) jobs = {0};
    for (size_t i = 0; i < count; i++) {
        vector_push(&jobs, {.module = modules[i], .size = modules[i]->length / 8});
        struct object *object = lines ? module_object(modules[i]) : NULL;
        struct elf_file *file = object ? object_debug_file(object) : NULL;
        for (const char *const *name = debug_info_sections; file && *name; name++) {
            struct elf_section *section = elf_file_section(file, *name);
            if (section)
                vector_push(&jobs, {NULL, file, section, section->header.sh_size});
        }
    }
    vector_sort(&jobs, largest_first);
    parallel_for(jobs.count, parallel_workers(), run_load_job, jobs.items);
}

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
    for (uint64_t until = UINT64_MAX; module && sampled.count; module = module->jit_parent) {
        export_ranges_over(&sampled, &module->names, until, out);
        size_t left = 0;
        vector_each(address, &sampled)
            if (!name_table_find(&module->names, address->start, 0, NULL))
                sampled.items[left++] = *address;
        sampled.count = left;
        until = module->jit_born;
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
             (!module->names_are_carried && !location_object(location, &address))))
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
    if (module->kind == MODULE_JIT)
        export_jit_ranges(module, offsets, &table);
    else if (module->kind != MODULE_KERNEL_SYMBOL)
        export_functions(module, offsets, with_lines, &table);
    return table.ranges.count ? name_table_to_json(&table) : NULL;
}
