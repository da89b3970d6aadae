#include "object/dwarf/unit.h"

#include <dwarf.h>

static bool read_header(struct dwarf_unit *unit, struct cursor *header)
{
    struct dwarf_encoding *encoding = &unit->encoding;
    uint16_t version = cursor_u16(header);
    encoding->version = version;
    if (version >= 5) {
        unit->type = cursor_u8(header);
        encoding->address_size = cursor_u8(header);
        unit->abbrev_offset = cursor_uint(header, encoding->offset_size);
        if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
            unit->dwo_id = cursor_u64(header);
    } else {
        unit->type = DW_UT_compile;
        unit->abbrev_offset = cursor_uint(header, encoding->offset_size);
        encoding->address_size = cursor_u8(header);
    }
    unit->root = dwarf_unit_position(unit, header);
    return !header->failed && version >= 2 && version <= 5 &&
           (encoding->address_size == 4 || encoding->address_size == 8);
}

void dwarf_units_list(struct dwarf_file *file)
{
    if (file->has_listed_units)
        return;
    file->has_listed_units = true;
    struct cursor section = dwarf_file_cursor(file, DEBUG_INFO, 0);
    size_t size = cursor_left(&section);
    while (cursor_left(&section)) {
        struct dwarf_unit unit = {.file = file, .offset = size - cursor_left(&section)};
        struct cursor header = dwarf_take_contribution(&section, &unit.encoding.offset_size);
        unit.end = size - cursor_left(&section);
        bool is_padding = !header.failed && !cursor_left(&header);
        if (is_padding)
            continue;
        if (!read_header(&unit, &header))
            dwarf_file_damaged(file, DEBUG_INFO, unit.offset);
        else if (unit.type != DW_UT_type && unit.type != DW_UT_split_type)
            vector_push(&file->units, unit);
    }
}

struct dwarf_unit *dwarf_unit_at(struct dwarf_file *file, uint64_t offset)
{
    dwarf_units_list(file);
    size_t rank = vector_rank(&file->units, offset, offset);
    return rank && offset < file->units.items[rank - 1].end ? &file->units.items[rank - 1] : NULL;
}

struct cursor dwarf_unit_entries(const struct dwarf_unit *unit, uint64_t offset)
{
    struct bytes up_to_end = {unit->file->sections[DEBUG_INFO].data, unit->end};
    return cursor_from(up_to_end, offset < unit->root ? UINT64_MAX : offset,
                       unit->file->elf->big_endian);
}

bool dwarf_unit_die(const struct dwarf_unit *unit, uint64_t offset, struct dwarf_die *die)
{
    struct cursor entries = dwarf_unit_entries(unit, offset);
    const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(unit->abbrevs, &entries);
    if (abbrev)
        dwarf_die_read(die, abbrev, &entries, unit->encoding);
    if (abbrev && !entries.failed)
        return true;
    dwarf_file_damaged(unit->file, DEBUG_INFO, offset);
    return false;
}

/* A split unit has its tables to itself, so they start right after their headers. */
static void set_split_bases(struct dwarf_unit *unit)
{
    if (unit->encoding.version < 5)
        return;
    uint64_t length_size = unit->encoding.offset_size == 8 ? 12 : 4;
    unit->str_offsets_base = length_size + 4;
    unit->rnglists_base = unit->loclists_base = length_size + 8;
}

bool dwarf_unit_open(struct dwarf_unit *unit)
{
    if (unit->was_opened)
        return unit->is_usable;
    unit->was_opened = true;
    unit->abbrevs = dwarf_file_abbrevs(unit->file, unit->abbrev_offset, unit->encoding);
    struct dwarf_die root;
    if (!dwarf_unit_die(unit, unit->root, &root))
        return false;
    unit->addr_base = dwarf_die_number(&root, FIELD_ADDR_BASE);
    unit->str_offsets_base = dwarf_die_number(&root, FIELD_STR_OFFSETS_BASE);
    unit->rnglists_base = dwarf_die_number(&root, FIELD_RNGLISTS_BASE);
    unit->loclists_base = dwarf_die_number(&root, FIELD_LOCLISTS_BASE);
    unit->gnu_ranges_base = dwarf_die_number(&root, FIELD_GNU_RANGES_BASE);
    if (dwarf_abbrev_has(root.abbrev, FIELD_DWO_ID))
        unit->dwo_id = dwarf_die_number(&root, FIELD_DWO_ID);
    if (unit->file->role == DWARF_SPLIT)
        set_split_bases(unit);
    else if (dwarf_abbrev_has(root.abbrev, FIELD_LOW_PC))
        unit->base_address = dwarf_unit_address(unit, dwarf_die_value(&root, FIELD_LOW_PC));
    unit->is_usable = true;
    return true;
}

bool dwarf_unit_root(struct dwarf_unit *unit, struct dwarf_die *root)
{
    return dwarf_unit_open(unit) && dwarf_unit_die(unit, unit->root, root);
}

struct dwarf_unit *dwarf_unit_follow(struct dwarf_unit *unit, struct dwarf_value reference,
                                     struct dwarf_die *die)
{
    struct dwarf_file *file = unit->file;
    switch (reference.form) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        return dwarf_unit_die(unit, unit->offset + reference.number, die) ? unit : NULL;
    case DW_FORM_ref_addr:
        break;
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        file = dwarf_file_supplement(file);
        break;
    default:
        return NULL;
    }
    if (!file)
        return NULL;
    struct dwarf_unit *target = dwarf_unit_at(file, reference.number);
    if (target && dwarf_unit_open(target) && dwarf_unit_die(target, reference.number, die))
        return target;
    dwarf_file_damaged(file, DEBUG_INFO, reference.number);
    return NULL;
}

static const char *string_at(struct dwarf_file *file, enum dwarf_section section, uint64_t offset)
{
    if (!file)
        return NULL;
    struct bytes strings = dwarf_file_section(file, section);
    /* With a zero at the end of the section, every string in it is terminated. */
    if (offset < strings.size && !strings.data[strings.size - 1])
        return (const char *)strings.data + offset;
    dwarf_file_damaged(file, section, offset);
    return NULL;
}

/* UINT64_MAX if there is no such item. */
static uint64_t table_item(struct dwarf_file *file, enum dwarf_section section, uint64_t base,
                           uint64_t index, size_t item_size)
{
    struct cursor table = dwarf_file_cursor(file, section, base);
    cursor_take_array(&table, index, item_size);
    uint64_t item = cursor_uint(&table, item_size);
    if (!table.failed)
        return item;
    dwarf_file_damaged(file, section, base);
    return UINT64_MAX;
}

const char *dwarf_unit_string(const struct dwarf_unit *unit, struct dwarf_value value)
{
    switch (value.form) {
    case DW_FORM_string:
        return (const char *)value.data;
    case DW_FORM_strp:
        return string_at(unit->file, DEBUG_STR, value.number);
    case DW_FORM_line_strp:
        return string_at(unit->file, DEBUG_LINE_STR, value.number);
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_strp_sup:
        return string_at(dwarf_file_supplement(unit->file), DEBUG_STR, value.number);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return string_at(unit->file, DEBUG_STR,
                         table_item(unit->file, DEBUG_STR_OFFSETS, unit->str_offsets_base,
                                    value.number, unit->encoding.offset_size));
    default:
        return NULL;
    }
}

uint64_t dwarf_list_offset(const struct dwarf_unit *unit, enum dwarf_section section,
                           struct dwarf_value list)
{
    if (list.form != DW_FORM_rnglistx && list.form != DW_FORM_loclistx)
        return list.number;
    uint64_t base = section == DEBUG_RNGLISTS ? unit->rnglists_base : unit->loclists_base;
    uint64_t offset =
        table_item(unit->file, section, base, list.number, unit->encoding.offset_size);
    return offset == UINT64_MAX ? offset : base + offset;
}

bool dwarf_is_address(struct dwarf_value value)
{
    return value.form == DW_FORM_addr || value.form == DW_FORM_addrx ||
           value.form == DW_FORM_GNU_addr_index ||
           (value.form >= DW_FORM_addrx1 && value.form <= DW_FORM_addrx4);
}

uint64_t dwarf_unit_indexed_address(const struct dwarf_unit *unit, uint64_t index)
{
    const struct dwarf_unit *linked = unit->skeleton ?: unit;
    return table_item(linked->file, DEBUG_ADDR, linked->addr_base, index,
                      linked->encoding.address_size);
}

uint64_t dwarf_unit_address(const struct dwarf_unit *unit, struct dwarf_value value)
{
    if (value.form == DW_FORM_addr)
        return value.number;
    return dwarf_is_address(value) ? dwarf_unit_indexed_address(unit, value.number)
                                   : DWARF_NO_ADDRESS;
}
