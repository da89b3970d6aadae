#include "symbolize/naming.h"

#include "object/elf/elf_functions.h"
#include "object/symbols/demangle.h"
#include "os/parallel.h"
#include "symbolize/jit_code.h"
#include "symbolize/name_source.h"
#include "symbolize/placement.h"

struct object *module_object(struct module *module)
{
    LOCK_SCOPE(&module->names->mutex);
    return module_find_object(module);
}

struct store_entry *module_entry(const struct module *module)
{
    return module->names->file.entry;
}

bool module_has_carried_names(const struct module *module)
{
    return module->names->are_carried;
}

const char *module_warning(const struct module *module)
{
    return module->names->advice.warning;
}

static struct object *locate_in_object(struct module *module, uint64_t offset, uint64_t *address)
{
    struct object *object = module_find_object(module);
    *address = offset + module->names->file.image_base;
    if (!object || module_in_kernel(module))
        return object;
    return module_place(module, object, offset, address) ? object : NULL;
}

struct object *location_object(struct location location, uint64_t *address)
{
    LOCK_SCOPE(&location.module->names->mutex);
    return locate_in_object(location.module, location.offset, address);
}

bool location_is_past_file(struct location location)
{
    uint64_t address;
    LOCK_SCOPE(&location.module->names->mutex);
    return !locate_in_object(location.module, location.offset, &address) &&
           module_find_object(location.module) && location.module->names->file.is_placed;
}

struct location jit_location(struct module *module, uint64_t address, uint64_t time)
{
    uint64_t offset = 0;
    for (struct module *owner = module; owner; owner = owner->jit->parent) {
        LOCK_SCOPE(&owner->names->mutex);
        module_bind_names(owner);
        offset = jit_code_offset(owner, address, time);
        if (jit_code_is_named(offset))
            return (struct location){owner, offset};
        time = MIN(time, owner->jit->born);
    }
    return (struct location){module, offset};
}

PRINTF_LIKE(2) static const char *make_name(struct module *module, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *name = xvformat(format, args);
    va_end(args);
    return intern_get(&module->names->made, intern_string(&module->names->made, name));
}

/* "libz.so.1" rather than "libz.so.1.2.13", and the address that objdump shows. */
static const char *stand_in_name(struct module *module, const struct object *object, uint64_t start)
{
    if (!module->names->short_name) {
        const char *soname = elf_file_soname(object_file(object));
        module->names->short_name =
            soname && *soname && text_starts(module->name, soname) ? soname : module->name;
    }
    uint32_t *id = map_slot(&module->names->stand_in_ids, start);
    if (!*id)
        *id = intern_string(&module->names->made,
                            make_name(module, "%s+0x%" PRIx64, module->names->short_name, start));
    return intern_get(&module->names->made, *id);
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
    const struct named_range *range = name_source_of(module)->range(module, offset, &address),
                             *rival;
    if (range) {
        *function = range->function;
        function->start += offset - address;
        if (module_is_jit(module) &&
            name_table_find(&module->names->table, address, range->since, &rival) && rival) {
            function->name = make_name(module, "%s [ambiguous: %s]", function->name ?: "",
                                       rival->function.name ?: "");
            function->is_ambiguous = true;
            module->names->advice.warning =
                module->jit->dump_path
                    ? "some addresses held several functions, and the jitdump's clock "
                      "is not the recording's; to fix: `perf record -k mono`"
                    : "some addresses held several functions, and a perf map has no "
                      "times; to fix: write a jitdump, as `node --perf-prof` does";
        }
        return true;
    }
    if (module->names->kernel_symbols) {
        const struct symbol_entry *symbol =
            symbol_table_find(module->names->kernel_symbols,
                              offset + module->names->kernel_symbols_base)
                .best;
        if (symbol)
            *function =
                (struct function_entry){.start = symbol->start - module->names->kernel_symbols_base,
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
    if (module_is_unknown(module))
        return (struct symbol){.name = module->name};
    LOCK_SCOPE(&module->names->mutex);
    module_bind_names(module);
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
    vector_each(range, &module->names->table.ranges)
        if (range->function.name)
            vector_push(&module->names->carried_symbols.symbols,
                        {range->function.start, range->function.start + 1, range->function.name,
                         range->function.source_file, .binding = BINDING_LOCAL});
    symbol_table_sort(&module->names->carried_symbols);
    return (struct namesake_source){&module->names->carried_symbols, .is_partial = true};
}

struct distinction symbol_distinction(const struct symbol *symbol)
{
    struct module *module = symbol->module;
    if (!symbol->is_named || !module || module_is_jit(module))
        return (struct distinction){0};
    LOCK_SCOPE(&module->names->mutex);
    if (symbol->distinction)
        return *symbol->distinction;
    if (!module->names->kernel_symbols && !module->names->are_carried) {
        uint64_t address;
        struct object *object = locate_in_object(module, symbol->start, &address);
        return object ? object_distinguish(object, address) : (struct distinction){0};
    }
    uint64_t base = module->names->kernel_symbols ? module->names->kernel_symbols_base : 0;
    if (!module->names->namesakes)
        module->names->namesakes = namesakes_new(
            module->names->kernel_symbols
                ? (struct namesake_source){module->names->kernel_symbols, .base = base}
                : carried_source(module));
    return namesakes_distinguish(module->names->namesakes, symbol->start + base);
}

const char *symbol_name(const struct symbol *symbol)
{
    const char *name = symbol_distinction(symbol).name;
    const char *rivals = name && symbol->is_ambiguous ? strstr(symbol->name, " [ambiguous") : NULL;
    if (!rivals || strstr(name, " [ambiguous"))
        return name ?: symbol->name;
    LOCK_SCOPE(&symbol->module->names->mutex);
    return make_name(symbol->module, "%s%s", name, rivals);
}

void symbol_aliases(const struct symbol *symbol, string_vector *names)
{
    struct module *module = symbol->module;
    if (!symbol->is_named || !module)
        return;
    LOCK_SCOPE(&module->names->mutex);
    uint64_t address = symbol->start + module->names->kernel_symbols_base;
    const struct symbol_table *symbols = module->names->kernel_symbols;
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
    LOCK_SCOPE(&module->names->mutex);
    module_bind_names(module);
    const struct named_range *range =
        name_source_of(module)->range(module, location.offset, address);
    if (!range || !range->site_count)
        return locate_in_object(module, location.offset, address);
    name_table_frames(&module->names->table, range, *address, frames);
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
