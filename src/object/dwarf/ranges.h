/*
 * The addresses of an entry's code. For code that they removed, linkers write 0, 1, -1 or -2 and
 * keep the length, so such a range can reach into real code. It is known by its start.
 */
#pragma once

#include "object/dwarf/spans.h"
#include "object/dwarf/unit.h"

/* Appends the span unless it is empty or its code was removed. */
void dwarf_ranges_add(const struct dwarf_context *context, struct dwarf_span span,
                      dwarf_spans *spans);
/* Appends the entry's ranges in the same way. Returns how many list items it went through. */
size_t dwarf_ranges_read(const struct dwarf_unit *unit, const struct dwarf_die *die, uint32_t owner,
                         dwarf_spans *spans);

static inline bool dwarf_has_ranges(const struct dwarf_abbrev *abbrev)
{
    return dwarf_abbrev_has(abbrev, FIELD_HIGH_PC) || dwarf_abbrev_has(abbrev, FIELD_RANGES);
}
