#include "object/dwarf/ranges.h"

#include <dwarf.h>

struct range_list {
    const struct dwarf_unit *unit;
    const struct dwarf_context *context;
    struct cursor items;
    uint64_t base; /* DWARF_NO_ADDRESS in removed code */
    uint32_t owner;
    dwarf_spans *spans;
};

void dwarf_ranges_add(const struct dwarf_context *context, struct dwarf_span span,
                      dwarf_spans *spans)
{
    if (span.start < span.end && elf_file_is_code(context->program, span.start))
        vector_push(spans, span);
}

static void add_absolute(struct range_list *list, uint64_t start, uint64_t end)
{
    if (!list->items.failed)
        dwarf_ranges_add(list->context, (struct dwarf_span){start, end, list->owner}, list->spans);
}

static void add_relative(struct range_list *list, uint64_t start, uint64_t end)
{
    if (list->base != DWARF_NO_ADDRESS)
        add_absolute(list, list->base + start, list->base + end);
}

static void set_base(struct range_list *list, uint64_t base)
{
    list->base = elf_file_is_code(list->context->program, base) ? base : DWARF_NO_ADDRESS;
}

static uint64_t read_address(struct range_list *list)
{
    return cursor_uint(&list->items, list->unit->encoding.address_size);
}

static uint64_t read_indexed_address(struct range_list *list)
{
    return dwarf_unit_indexed_address(list->unit, cursor_uleb(&list->items));
}

/* These two return false at the end of the list. */

static bool read_ranges_item(struct range_list *list)
{
    uint64_t selects_base = list->unit->encoding.address_size == 4 ? UINT32_MAX : UINT64_MAX;
    uint64_t start = read_address(list), end = read_address(list);
    if (start != selects_base)
        add_relative(list, start, end);
    else if (end)
        set_base(list, end);
    else
        list->base = 0; /* how clang returns to absolute addresses */
    return start || end;
}

static bool read_rnglists_item(struct range_list *list)
{
    uint64_t start;
    switch (cursor_u8(&list->items)) {
    case DW_RLE_end_of_list:
        return false;
    case DW_RLE_base_addressx:
        set_base(list, read_indexed_address(list));
        break;
    case DW_RLE_base_address:
        set_base(list, read_address(list));
        break;
    case DW_RLE_offset_pair:
        start = cursor_uleb(&list->items);
        add_relative(list, start, cursor_uleb(&list->items));
        break;
    case DW_RLE_startx_endx:
        start = read_indexed_address(list);
        add_absolute(list, start, read_indexed_address(list));
        break;
    case DW_RLE_startx_length:
        start = read_indexed_address(list);
        add_absolute(list, start, start + cursor_uleb(&list->items));
        break;
    case DW_RLE_start_end:
        start = read_address(list);
        add_absolute(list, start, read_address(list));
        break;
    case DW_RLE_start_length:
        start = read_address(list);
        add_absolute(list, start, start + cursor_uleb(&list->items));
        break;
    default:
        cursor_fail(&list->items);
    }
    return true;
}

static size_t read_list(struct range_list *list, struct dwarf_value ranges)
{
    const struct dwarf_unit *unit = list->unit, *holder = unit;
    enum dwarf_section section = unit->encoding.version >= 5 ? DEBUG_RNGLISTS : DEBUG_RANGES;
    /* Before DWARF 5, and in gcc before 11, a split unit's lists are in the program. */
    if (unit->skeleton && !dwarf_file_section(unit->file, section).size)
        holder = unit->skeleton;
    uint64_t offset = section == DEBUG_RNGLISTS
                          ? dwarf_list_offset(holder, section, ranges)
                          : ranges.number + (unit->skeleton ? holder->gnu_ranges_base : 0);
    list->items = dwarf_file_cursor(holder->file, section, offset);
    list->base = (unit->skeleton ?: unit)->base_address;
    size_t count = 1;
    while (section == DEBUG_RNGLISTS ? read_rnglists_item(list) : read_ranges_item(list))
        count++;
    if (list->items.failed)
        dwarf_file_damaged(holder->file, section, offset);
    return count;
}

size_t dwarf_ranges_read(const struct dwarf_unit *unit, const struct dwarf_die *die, uint32_t owner,
                         dwarf_spans *spans)
{
    struct range_list list = {
        .unit = unit, .context = unit->file->context, .owner = owner, .spans = spans};
    if (dwarf_abbrev_has(die->abbrev, FIELD_RANGES))
        return read_list(&list, dwarf_die_value(die, FIELD_RANGES));
    uint64_t start = dwarf_unit_address(unit, dwarf_die_value(die, FIELD_LOW_PC));
    struct dwarf_value high = dwarf_die_value(die, FIELD_HIGH_PC);
    add_absolute(&list, start,
                 dwarf_is_address(high) ? dwarf_unit_address(unit, high) : start + high.number);
    return 0;
}
