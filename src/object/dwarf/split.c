#include "object/dwarf/split.h"

#include "base/text.h"
#include "object/dwarf/paths.h"

#include <dwarf.h>

static struct dwarf_unit *unit_with_id(struct dwarf_file *file, uint64_t dwo_id)
{
    dwarf_units_list(file);
    vector_each(unit, &file->units)
        if (dwarf_unit_open(unit) && unit->dwo_id == dwo_id)
            return unit;
    return NULL;
}

static struct dwarf_unit *unit_in_dwo(struct dwarf_context *context, struct elf_file *dwo,
                                      uint64_t dwo_id)
{
    /* gcc gives each type unit a section of this name too. */
    vector_each(section, &dwo->sections) {
        if (!text_ends(section->name, "debug_info.dwo") || section->header.sh_type != SHT_PROGBITS)
            continue;
        struct dwarf_file *file = dwarf_file_new(context, dwo, DWARF_SPLIT);
        dwarf_file_set_section(file, DEBUG_INFO, elf_section_content(dwo, section));
        struct dwarf_unit *unit = unit_with_id(file, dwo_id);
        if (unit)
            return unit;
    }
    return NULL;
}

static bool has_wanted_unit(const struct companion_request *request, struct elf_file *candidate)
{
    struct dwarf_context trial = {.program = candidate};
    bool found = unit_in_dwo(&trial, candidate, request->dwo_id);
    dwarf_context_cleanup(&trial);
    return found;
}

/* A hash table from ids to rows, which say where a unit's part of each section is. */
struct package_index {
    uint32_t version, column_count, row_count, slot_count;
    struct cursor ids, rows, columns, offsets, sizes;
};

static bool read_index(struct package_index *index, const struct elf_file *package)
{
    struct cursor cursor =
        cursor_over(elf_file_content(package, ".debug_cu_index"), package->big_endian);
    struct cursor short_version = cursor;
    index->version = cursor_u32(&cursor);
    if (index->version != 2)
        index->version = cursor_u16(&short_version);
    index->column_count = cursor_u32(&cursor);
    index->row_count = cursor_u32(&cursor);
    index->slot_count = cursor_u32(&cursor);
    uint64_t cell_count = (uint64_t)index->row_count * index->column_count;
    index->ids = cursor_split(&cursor, index->slot_count * UINT64_C(8));
    index->rows = cursor_split(&cursor, index->slot_count * UINT64_C(4));
    index->columns = cursor_split(&cursor, index->column_count * UINT64_C(4));
    index->offsets = cursor_split(&cursor, cell_count * 4);
    index->sizes = cursor_split(&cursor, cell_count * 4);
    return !cursor.failed && (index->version == 2 || index->version == 5);
}

static uint64_t item_at(struct cursor table, uint64_t position, size_t size)
{
    cursor_take_array(&table, position, size);
    return cursor_uint(&table, size);
}

/* Rows count from 1; 0 if the id is absent. */
static uint32_t find_row(const struct package_index *index, uint64_t dwo_id)
{
    uint64_t mask = index->slot_count - 1, slot = dwo_id & mask, step = (dwo_id >> 32 & mask) | 1;
    for (uint32_t tries = 0; tries < index->slot_count; tries++, slot = (slot + step) & mask) {
        uint32_t row = item_at(index->rows, slot, 4);
        if (!row || item_at(index->ids, slot, 8) == dwo_id)
            return row <= index->row_count ? row : 0;
    }
    return 0;
}

/* DEBUG_SECTION_COUNT for a section that lookups do not read. */
static enum dwarf_section section_of_column(const struct package_index *index, uint32_t column)
{
    switch (item_at(index->columns, column, 4)) {
    case DW_SECT_INFO:
        return DEBUG_INFO;
    case DW_SECT_ABBREV:
        return DEBUG_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DEBUG_STR_OFFSETS;
    case DW_SECT_LOCLISTS:
        return index->version == 5 ? DEBUG_LOCLISTS : DEBUG_SECTION_COUNT;
    case DW_SECT_RNGLISTS:
        return index->version == 5 ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
    default:
        return DEBUG_SECTION_COUNT;
    }
}

static bool is_package(const struct companion_request *request, struct elf_file *candidate)
{
    (void)request;
    struct package_index index;
    return read_index(&index, candidate);
}

static struct elf_file *find_package(struct dwarf_context *context)
{
    if (!context->asked_for_package) {
        context->asked_for_package = true;
        struct companion_request request = {
            .kind = COMPANION_DWP,
            .path = arena_format(&context->arena, "%s.dwp", context->program->path),
            .accepts = is_package,
        };
        context->package = dwarf_find_companion(context, &request);
    }
    return context->package;
}

static struct dwarf_unit *unit_in_package(struct dwarf_context *context, uint64_t dwo_id)
{
    struct elf_file *package = find_package(context);
    struct package_index index;
    uint32_t row = package && read_index(&index, package) ? find_row(&index, dwo_id) : 0;
    if (!row)
        return NULL;
    struct dwarf_file *file = dwarf_file_new(context, package, DWARF_SPLIT);
    for (uint32_t column = 0; column < index.column_count; column++) {
        enum dwarf_section section = section_of_column(&index, column);
        if (section == DEBUG_SECTION_COUNT)
            continue;
        uint64_t cell = (uint64_t)(row - 1) * index.column_count + column;
        struct cursor part = dwarf_file_cursor(file, section, item_at(index.offsets, cell, 4));
        dwarf_file_set_section(file, section, cursor_bytes(&part, item_at(index.sizes, cell, 4)));
    }
    return unit_with_id(file, dwo_id);
}

static struct dwarf_unit *unit_in_named_file(const struct dwarf_unit *skeleton,
                                             const struct dwarf_die *root)
{
    struct dwarf_context *context = skeleton->file->context;
    const char *name = dwarf_unit_string(skeleton, dwarf_die_value(root, FIELD_DWO_NAME));
    const char *directory = dwarf_unit_string(skeleton, dwarf_die_value(root, FIELD_COMP_DIR));
    if (!name) {
        dwarf_file_damaged(skeleton->file, DEBUG_INFO, skeleton->offset);
        return NULL;
    }
    struct companion_request request = {
        .kind = COMPANION_DWO,
        .path = dwarf_path_join(&context->arena, directory, name),
        .dwo_id = skeleton->dwo_id,
        .accepts = has_wanted_unit,
    };
    struct elf_file *dwo = dwarf_find_companion(context, &request);
    if (dwo)
        return unit_in_dwo(context, dwo, skeleton->dwo_id);
    dwarf_problem(context, "the split debug file %s is missing or from another build",
                  request.path);
    return NULL;
}

struct dwarf_unit *dwarf_split_resolve(struct dwarf_unit *unit)
{
    struct dwarf_die root;
    if (!dwarf_unit_root(unit, &root) || !dwarf_abbrev_has(root.abbrev, FIELD_DWO_NAME))
        return unit;
    struct dwarf_unit *split =
        unit_in_package(unit->file->context, unit->dwo_id) ?: unit_in_named_file(unit, &root);
    if (!split)
        return unit;
    split->skeleton = unit;
    return split;
}
