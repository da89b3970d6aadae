#include "object/debug_info.h"

#include "object/dwarf_aranges.h"
#include "object/dwarf_names.h"
#include "object/dwarf_ranges.h"
#include "object/dwarf_scopes.h"
#include "object/dwarf_split.h"

/* What has been read of one of the program's units. */
struct unit_tables {
    struct dwarf_unit *unit;
    struct dwarf_unit *functions_unit;
    struct dwarf_lines lines;
    struct dwarf_scopes scopes;
    bool is_in_aranges, has_lines, has_scopes;
};

struct debug_info {
    struct dwarf_context context;
    struct dwarf_file *file; /* NULL before the first lookup */
    VECTOR(struct unit_tables) units;
    dwarf_span_table units_in_aranges, other_units;
    struct map defined_names;
    bool has_other_units, has_defined_names;
};

struct debug_info *debug_info_new(struct elf_file *file, struct companion_finder finder)
{
    if (!elf_file_section(file, debug_info_sections[DEBUG_LINE]))
        return NULL;
    struct debug_info *info = xcalloc(1, sizeof(*info));
    info->context = (struct dwarf_context){.program = file, .finder = finder};
    return info;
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
    vector_free(&info->units_in_aranges);
    vector_free(&info->other_units);
    map_cleanup(&info->defined_names);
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
    /* Several units can claim an inline function. The linker kept the first one's copy. */
    info->units_in_aranges = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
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
    info->other_units = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
}

static struct unit_tables *tables_at(struct debug_info *info, uint64_t address)
{
    list_units(info);
    uint32_t number = dwarf_span_owner(&info->units_in_aranges, address);
    if (!number) {
        if (!info->has_other_units)
            index_other_units(info);
        number = dwarf_span_owner(&info->other_units, address);
    }
    return number ? &info->units.items[number - 1] : NULL;
}

static bool find_line(struct unit_tables *tables, uint64_t address, struct source_frame *frame)
{
    const struct dwarf_row *row = dwarf_lines_row(lines_of(tables), address);
    if (row)
        *frame = (struct source_frame){
            .file = dwarf_paths_get(&tables->lines.paths, row->file),
            .line = row->line,
            .discriminator = row->discriminator,
        };
    return row;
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
    struct source_frame frame = {0};
    bool has_line = find_line(tables, address, &frame);
    const struct dwarf_scopes *scopes = scopes_of(tables);
    const struct dwarf_scope *scope = dwarf_scopes_innermost(scopes, address);
    if (!scope && has_line)
        vector_push(frames, frame);
    struct dwarf_die die;
    for (; scope && dwarf_scopes_die(scopes, scope, &die);
         scope = dwarf_scopes_get(scopes, scope->caller)) {
        struct dwarf_function function = dwarf_function_of(scopes->unit, &die);
        frame.function = function.name;
        frame.function_line = function.line;
        vector_push(frames, frame);
        frame = call_site(tables, &die);
    }
}

bool debug_info_line(struct debug_info *info, uint64_t address, struct source_frame *frame)
{
    struct unit_tables *tables = tables_at(info, address);
    return tables && find_line(tables, address, frame);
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
