#include "object/types/member_access.h"

#include "base/text.h"
#include "object/dwarf/ranges.h"
#include "object/types/pointer_trace.h"

#include <dwarf.h>

struct access_search {
    struct traced_function function;
    struct member_access *access;
    struct byte_range range; /* without its offset */
    source_frames frames;
};

static struct dwarf_entry function_at(struct object *object, uint64_t address)
{
    struct debug_info *info = object_debug_info(object);
    struct dwarf_entry function = {0};
    function.unit = info ? debug_info_function(info, address, &function.offset) : NULL;
    return function;
}

/* The register in which a checking function gets the address; NO_REGISTER for any other. */
static uint8_t checked_argument(const char *callee, uint16_t machine, bool is_write)
{
    enum { RDI = 5, RSI = 4 };
    static const char *const prefixes[] = {"__asan_", "__hwasan_", "__kasan_", "kasan_", "__"};
    static const char *const checks[] = {"load",       "store",       "report_load", "report_store",
                                         "check_read", "check_write", "check_range", "memset"};
    for (size_t i = 0; callee && i < ARRAY_SIZE(prefixes); i++)
        if (text_starts(callee, prefixes[i]))
            callee += strlen(prefixes[i]);
    bool is_copy = callee && (text_equal(callee, "memcpy") || text_equal(callee, "memmove"));
    if (is_copy && !is_write)
        return machine == EM_AARCH64 ? 1 : RSI;
    for (size_t i = 0; callee && i < ARRAY_SIZE(checks); i++) {
        const char *rest = text_starts(callee, checks[i]) ? callee + strlen(checks[i]) : NULL;
        if (is_copy || (rest && (strchr("1248N", *rest) || text_starts(rest, "_n_"))))
            return machine == EM_AARCH64 ? 0 : RDI;
    }
    return NO_REGISTER;
}

static void trace_address(struct access_search *search, const struct code_step *step,
                          struct access_site site, struct pointer_trace *trace)
{
    const struct traced_function *function = &search->function;
    struct memory_operand operand = step->effect.memory;
    if (site.is_check)
        operand = (struct memory_operand){
            .base = checked_argument(step->flow == FLOW_CALL ? step->symbol : NULL,
                                     object_file(function->object)->machine, site.is_write),
            .index = NO_REGISTER};
    else if (!operand.size)
        return;
    search->access->operand = operand;
    /* An inline check reads the shadow through either of two registers. */
    const uint8_t registers[] = {operand.base, operand.index};
    for (size_t i = 0; !site.is_check && operand.size <= 2 && i < ARRAY_SIZE(registers); i++) {
        pointer_trace_follow(function, (struct traced_value){step, {.base = registers[i]}, 0, true},
                             trace);
        search->range.size = 1;
        search->access->is_shadow_check = trace->origins.count;
        if (trace->origins.count)
            return;
        trace->is_partial = false;
    }
    search->range.size = site.is_check ? MAX(site.size, 1) : operand.size;
    search->range.is_indexed = operand.index != NO_REGISTER;
    pointer_trace_follow(
        function, (struct traced_value){step, {.base = operand.base}, operand.displacement, false},
        trace);
}

static bool is_cast_here(const struct access_search *search, struct dwarf_entry type)
{
    vector_each(cast, &search->function.pointers.casts)
        if (dwarf_entry_equal(cast->target, type))
            vector_each(frame, &search->frames)
                if (frame->line == cast->line)
                    return true;
    return false;
}

static void add_readings(struct access_search *search, struct access_reading reading,
                         struct dwarf_entry type)
{
    struct arena *arena = search->function.arena;
    struct byte_range range = search->range;
    range.offset = reading.offset;
    OWNED(vector) dwarf_members members = {0};
    dwarf_type_members(type, range, arena, &members);
    reading.type = members.count ? dwarf_type_name(type, arena) : NULL;
    if (!reading.type)
        return;
    reading.type_size = dwarf_type_size(type);
    reading.is_cast_here = reading.is_cast && is_cast_here(search, type);
    vector_each(member, &members) {
        reading.path = member->path;
        reading.name = member->name;
        reading.is_whole = member->is_whole && !range.is_indexed;
        vector_push(&search->access->readings, reading);
    }
}

static struct access_pointer pointer_of(const struct pointer_origin *origin, struct arena *arena)
{
    return (struct access_pointer){origin->name, dwarf_type_name(origin->target, arena),
                                   dwarf_type_size(origin->target), origin->offset};
}

/* container_of leaves no trace in the code, so every struct that embeds the target may be meant. */
static void add_containers(struct access_search *search, const struct pointer_origin *origin)
{
    struct dwarf_unit *unit = search->function.entry.unit;
    struct access_pointer pointer = pointer_of(origin, search->function.arena);
    if (origin->offset < pointer.target_size || !pointer.target_size || !pointer.target)
        return;
    if (!search->access->outrun.target)
        search->access->outrun = pointer;
    for (struct dwarf_walk walk = dwarf_walk_below((struct dwarf_entry){unit, unit->root});
         dwarf_walk_next_child(&walk);) {
        OWNED(vector) u64_vector starts = {0};
        if (walk.die.abbrev->tag == DW_TAG_structure_type)
            dwarf_type_embeddings(walk.entry, origin->target, &starts);
        vector_each(start, &starts)
            add_readings(search,
                         (struct access_reading){pointer, .offset = *start + origin->offset,
                                                 .is_cast = true},
                         walk.entry);
    }
}

static int nearest_first(const void *a, const void *b)
{
    return COMPARE(((const struct pointer_origin *)b)->nearness,
                   ((const struct pointer_origin *)a)->nearness);
}

static void read_origins(struct access_search *search, struct pointer_trace *trace)
{
    vector_sort(&trace->origins, nearest_first);
    vector_each(origin, &trace->origins)
        add_readings(search,
                     (struct access_reading){pointer_of(origin, search->function.arena),
                                             .offset = origin->offset},
                     origin->target);
    if (!search->access->readings.count && !search->range.is_indexed)
        vector_each(origin, &trace->origins)
            add_containers(search, origin);
}

void member_access_find(struct object *object, const struct kernel_symbols *symbols,
                        struct decoder *decoder, struct access_site site, struct arena *arena,
                        struct member_access *access)
{
    struct access_search search = {
        .function = {.object = object, .entry = function_at(object, site.address), .arena = arena},
        .access = access};
    struct traced_function *function = &search.function;
    struct dwarf_die die;
    if (!function->entry.unit ||
        !dwarf_unit_die(function->entry.unit, function->entry.offset, &die))
        return;
    OWNED(vector) dwarf_spans spans = {0};
    dwarf_ranges_read(function->entry.unit, &die, 1, &spans);
    function_code_read(&function->code, object_file(object), symbols, decoder, &spans);
    const struct code_step *step = function_code_at(&function->code, site.address);
    if (step && (site.is_check || step->address == site.address)) {
        struct pointer_trace trace = {0};
        function_pointers_read(&function->pointers, function->entry, site.address);
        object_frames(object, site.address, &search.frames);
        trace_address(&search, step, site, &trace);
        read_origins(&search, &trace);
        access->is_partial = trace.is_partial;
        vector_free(&trace.origins);
    }
    vector_free(&search.frames);
    vector_free(&function->code);
    function_pointers_cleanup(&function->pointers);
}

const char *local_variable_type(struct object *object, uint64_t address, const char *name,
                                uint64_t size, struct arena *arena)
{
    const char *found = NULL;
    for (struct dwarf_walk walk = dwarf_walk_below(function_at(object, address));
         dwarf_walk_next(&walk);) {
        if (walk.die.abbrev->tag != DW_TAG_variable ||
            !text_equal(dwarf_entry_name(walk.entry) ?: "", name))
            continue;
        struct dwarf_entry type = dwarf_entry_type(walk.entry);
        if (dwarf_type_size(type) != size)
            continue;
        const char *type_name = dwarf_type_name(type, arena);
        if (!type_name || (found && !text_equal(found, type_name)))
            return NULL;
        found = type_name;
    }
    return found;
}
