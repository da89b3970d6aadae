#include "object/dwarf/aranges.h"

#include "object/dwarf/ranges.h"

/* The spans' owner is `number`, or their unit if that is 0. */
static void read_set(struct dwarf_file *file, struct cursor *section, uint32_t number,
                     dwarf_spans *spans)
{
    bool finds_units = !number;
    const uint8_t *start = section->at;
    uint8_t offset_size;
    struct cursor set = dwarf_take_contribution(section, &offset_size);
    uint16_t version = cursor_u16(&set);
    uint64_t unit_offset = cursor_uint(&set, offset_size);
    size_t address_size = cursor_u8(&set), segment_size = cursor_u8(&set);
    const struct dwarf_unit *unit = finds_units ? dwarf_unit_at(file, unit_offset) : NULL;
    if (set.failed || version != 2 || segment_size || (address_size != 4 && address_size != 8))
        return;
    if (finds_units &&
        (!unit || unit->offset != unit_offset || address_size != unit->encoding.address_size))
        return;
    size_t pair_size = 2 * address_size, header_size = (size_t)(set.at - start);
    cursor_take(&set, roundup(header_size, pair_size) - header_size);
    /* Removed code can look like the closing pair of zeroes, so only the length ends a set. */
    while (cursor_left(&set) >= pair_size) {
        struct dwarf_span span = {.owner =
                                      unit ? (uint32_t)(unit - file->units.items) + 1 : number};
        span.start = cursor_uint(&set, address_size);
        span.end = span.start + cursor_uint(&set, address_size);
        dwarf_ranges_add(file->context, span, spans);
    }
}

void dwarf_aranges_read(struct dwarf_file *file, dwarf_spans *spans)
{
    /* A set that cannot be read is no loss: its unit's own ranges stand in. */
    struct cursor section = dwarf_file_cursor(file, DEBUG_ARANGES, 0);
    while (cursor_left(&section))
        read_set(file, &section, 0, spans);
}

void dwarf_aranges_read_sets(struct dwarf_file *file, dwarf_spans *spans)
{
    struct cursor section = dwarf_file_cursor(file, DEBUG_ARANGES, 0);
    for (uint32_t number = 1; cursor_left(&section); number++)
        read_set(file, &section, number, spans);
}
