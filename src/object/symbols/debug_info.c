#include "object/symbols/debug_info.h"

#include "base/radix_sort.h"
#include "object/dwarf/aranges.h"
#include "object/dwarf/names.h"
#include "object/dwarf/ranges.h"
#include "object/dwarf/scopes.h"
#include "object/dwarf/split.h"

/* What has been read of one of the program's units. */
struct unit_tables {
    struct dwarf_unit *unit;
    struct dwarf_unit *functions_unit;
    struct dwarf_lines lines;
    struct dwarf_scopes scopes;
    bool is_in_aranges, has_lines, has_scopes;
};

struct unit_index {
    dwarf_span_table first_claims;
    dwarf_spans contested; /* the spans that overlap another */
};

struct debug_info {
    struct dwarf_context context;
    struct dwarf_file *file; /* NULL before the first lookup */
    VECTOR(struct unit_tables) units;
    struct unit_index units_in_aranges, other_units;
    struct map defined_names;
    sequence_starts sequence_starts; /* by address */
    bool has_other_units, has_defined_names, has_sequence_starts;
};

struct debug_info *debug_info_new(struct elf_file *file, struct companion_finder finder)
{
    if (!elf_file_section(file, debug_info_sections[DEBUG_LINE]))
        return NULL;
    struct debug_info *info = xcalloc(1, sizeof(*info));
    info->context = (struct dwarf_context){.program = file, .finder = finder};
    return info;
}

static void index_cleanup(struct unit_index *index)
{
    vector_free(&index->first_claims);
    vector_free(&index->contested);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    vector_each(tables, &info->units) {
        dwarf_lines_cleanup(&tables->lines);
        dwarf_scopes_cleanup(&tables->scopes);
    }
    vector_free(&info->units);
    index_cleanup(&info->units_in_aranges);
    index_cleanup(&info->other_units);
    map_cleanup(&info->defined_names);
    vector_free(&info->sequence_starts);
    dwarf_context_cleanup(&info->context);
    free(info);
}

static struct dwarf_lines *lines_of(struct unit_tables *tables)
{
    if (!tables->has_lines)
        dwarf_lines_read(&tables->lines, tables->unit);
    tables->has_lines = true;
    return &tables->lines;
}

static struct dwarf_unit *functions_unit_of(struct unit_tables *tables)
{
    if (!tables->functions_unit)
        tables->functions_unit = dwarf_split_resolve(tables->unit);
    return tables->functions_unit;
}

static const struct dwarf_scopes *scopes_of(struct unit_tables *tables)
{
    if (!tables->has_scopes)
        dwarf_scopes_read(&tables->scopes, functions_unit_of(tables), lines_of(tables));
    tables->has_scopes = true;
    return &tables->scopes;
}

static void index_build(struct unit_index *index, dwarf_spans *spans)
{
    /* Several units can claim an inline function. The linker kept the first one's copy. */
    index->first_claims = dwarf_spans_flatten(spans, LOWEST_OWNER_WINS);
    uint64_t reach = 0;
    vector_each(span, spans) {
        if (span->start < reach || (span < vector_last(spans) && span[1].start < span->end))
            vector_push(&index->contested, *span);
        reach = MAX(reach, span->end);
    }
}

static struct unit_tables *unit_with_line(struct debug_info *info, uint32_t number,
                                          uint64_t address)
{
    struct unit_tables *tables = &info->units.items[number - 1];
    return dwarf_lines_sequence(lines_of(tables), address) ? tables : NULL;
}

/*
 * A claim counts only if the unit's line table bears it out. gold leaves a removed function at its
 * offset in its section, which only the start of the line sequence shows to be no address.
 */
static struct unit_tables *index_find(struct debug_info *info, const struct unit_index *index,
                                      uint64_t address)
{
    uint32_t first = dwarf_span_owner(&index->first_claims, address);
    if (!first)
        return NULL;
    struct unit_tables *tables = unit_with_line(info, first, address);
    for (size_t i = 0; !tables && i < index->contested.count; i++) {
        const struct dwarf_span *rival = &index->contested.items[i];
        if (rival->start > address)
            break;
        if (address < rival->end)
            tables = unit_with_line(info, rival->owner, address);
    }
    return tables;
}

static void list_units(struct debug_info *info)
{
    if (info->file)
        return;
    info->file = dwarf_file_new(&info->context, info->context.program, DWARF_PROGRAM);
    dwarf_units_list(info->file);
    if (!info->file->units.count) {
        dwarf_problem(&info->context, "%s: has a line table but no units in .debug_info",
                      info->context.program->path);
        return;
    }
    vector_each(unit, &info->file->units)
        vector_push(&info->units, (struct unit_tables){.unit = unit});
    OWNED(vector) dwarf_spans spans = {0};
    dwarf_aranges_read(info->file, &spans);
    vector_each(span, &spans)
        info->units.items[span->owner - 1].is_in_aranges = true;
    index_build(&info->units_in_aranges, &spans);
}

static void index_other_units(struct debug_info *info)
{
    info->has_other_units = true;
    OWNED(vector) dwarf_spans spans = {0};
    vector_each(tables, &info->units) {
        uint32_t number = (uint32_t)(tables - info->units.items) + 1;
        struct dwarf_die root;
        if (tables->is_in_aranges || !dwarf_unit_root(tables->unit, &root))
            continue;
        if (dwarf_has_ranges(root.abbrev))
            dwarf_ranges_read(tables->unit, &root, number, &spans);
        else if (dwarf_abbrev_has(root.abbrev, FIELD_LOW_PC))
            /* DWARF 2 cannot give a unit several ranges. */
            vector_each(sequence, &lines_of(tables)->sequences)
                vector_push(&spans, (struct dwarf_span){sequence->start, sequence->end, number});
    }
    index_build(&info->other_units, &spans);
}

static struct unit_tables *tables_at(struct debug_info *info, uint64_t address)
{
    list_units(info);
    struct unit_tables *tables = index_find(info, &info->units_in_aranges, address);
    if (tables)
        return tables;
    if (!info->has_other_units)
        index_other_units(info);
    return index_find(info, &info->other_units, address);
}

static struct source_frame own_position(struct unit_tables *tables, uint64_t address)
{
    const struct dwarf_row *row = dwarf_lines_row(&tables->lines, address);
    return (struct source_frame){
        .file = dwarf_paths_get(&tables->lines.paths, row->file),
        .line = row->line,
        .discriminator = row->discriminator,
    };
}

static struct source_frame call_site(struct unit_tables *tables, const struct dwarf_die *call)
{
    struct dwarf_value file = dwarf_die_value(call, FIELD_CALL_FILE);
    return (struct source_frame){
        .file = file.form ? dwarf_paths_get(&tables->lines.paths, file.number) : NULL,
        .line = dwarf_die_number(call, FIELD_CALL_LINE),
        .discriminator = dwarf_die_number(call, FIELD_DISCRIMINATOR),
    };
}

void debug_info_frames(struct debug_info *info, uint64_t address, source_frames *frames)
{
    struct unit_tables *tables = tables_at(info, address);
    if (!tables)
        return;
    struct source_frame frame = own_position(tables, address);
    const struct dwarf_scopes *scopes = scopes_of(tables);
    const struct dwarf_scope *scope = dwarf_scopes_innermost(scopes, address);
    if (!scope)
        vector_push(frames, frame);
    struct dwarf_die die;
    for (; scope && dwarf_scopes_die(scopes, scope, &die);
         scope = dwarf_scopes_get(scopes, scope->caller)) {
        struct dwarf_function function = dwarf_function_of(scopes->unit, &die);
        frame.function = function.name;
        frame.function_line = function.line;
        if (function.file.form)
            frame.function_file = dwarf_paths_get(&tables->lines.paths, function.file.number);
        vector_push(frames, frame);
        frame = call_site(tables, &die);
    }
}

bool debug_info_line(struct debug_info *info, uint64_t address, struct source_frame *frame)
{
    struct unit_tables *tables = tables_at(info, address);
    if (tables)
        *frame = own_position(tables, address);
    return tables;
}

struct dwarf_unit *debug_info_function(struct debug_info *info, uint64_t address, uint64_t *offset)
{
    struct unit_tables *tables = tables_at(info, address);
    const struct dwarf_scopes *scopes = tables ? scopes_of(tables) : NULL;
    const struct dwarf_scope *scope = scopes ? dwarf_scopes_innermost(scopes, address) : NULL;
    if (!scope)
        return NULL;
    while (scope->caller)
        scope = dwarf_scopes_get(scopes, scope->caller);
    *offset = scopes->unit->offset + scope->entry;
    return scopes->unit;
}

bool debug_info_defines(struct debug_info *info, const char *name)
{
    if (!info->has_defined_names) {
        info->has_defined_names = true;
        list_units(info);
        vector_each(tables, &info->units)
            dwarf_names_collect(functions_unit_of(tables), &info->defined_names);
    }
    return dwarf_names_contain(&info->defined_names, name);
}

void debug_info_folded(struct debug_info *info, const struct folded_query *query,
                       struct folded_functions *folded)
{
    sequence_starts *starts = &info->sequence_starts;
    if (!info->has_sequence_starts) {
        info->has_sequence_starts = true;
        list_units(info);
        for (uint32_t i = 0; i < info->units.count; i++)
            dwarf_find_sequence_starts(info->units.items[i].unit, i, starts);
        vector_radix_sort(starts, address);
    }
    size_t first = vector_rank(starts, address, query->address - 1),
           end = vector_rank(starts, address, query->address);
    for (size_t i = first; i < end && end - first > 1; i++) {
        struct unit_tables *tables = &info->units.items[starts->items[i].unit];
        if (i == first || starts->items[i].unit != starts->items[i - 1].unit)
            dwarf_find_folded(functions_unit_of(tables), lines_of(tables), query, folded);
    }
}

const uint8_t *debug_info_file_md5(const struct debug_info *info, const char *file)
{
    vector_each(tables, &info->units) {
        const uint8_t *md5 = file ? dwarf_paths_md5(&tables->lines.paths, file) : NULL;
        if (md5)
            return md5;
    }
    return NULL;
}

const char *debug_info_problem(const struct debug_info *info)
{
    return info->context.problem;
}
