/* Which function or inlined call each address of a unit belongs to. */
#pragma once

#include "object/dwarf/lines.h"

/* Names and positions stay in the entry: few scopes are ever looked up. */
struct dwarf_scope {
    uint32_t entry;  /* its offset from the start of the unit */
    uint32_t caller; /* the number, from 1, of the earlier scope it is inlined into; 0 if none */
};

struct dwarf_scopes {
    struct dwarf_unit *unit;
    VECTOR(struct dwarf_scope) all;
    dwarf_span_table innermost_numbers;
};

/* Loads all that reading the unit's scopes shares with other units. */
void dwarf_scopes_prepare(struct dwarf_unit *unit);
/*
 * Fills a zeroed table. The lines decide between functions that claim the same code. That reads
 * other units, so while the context is shared such a unit gives false and an empty table.
 */
bool dwarf_scopes_read(struct dwarf_scopes *scopes, struct dwarf_unit *unit,
                       const struct dwarf_lines *lines);
void dwarf_scopes_cleanup(struct dwarf_scopes *scopes);

/* NULL for the number 0. */
static inline const struct dwarf_scope *dwarf_scopes_get(const struct dwarf_scopes *scopes,
                                                         uint32_t number)
{
    return number ? &scopes->all.items[number - 1] : NULL;
}

static inline const struct dwarf_scope *dwarf_scopes_innermost(const struct dwarf_scopes *scopes,
                                                               uint64_t address)
{
    return dwarf_scopes_get(scopes, dwarf_span_owner(&scopes->innermost_numbers, address));
}

static inline bool dwarf_scopes_die(const struct dwarf_scopes *scopes,
                                    const struct dwarf_scope *scope, struct dwarf_die *die)
{
    return dwarf_unit_die(scopes->unit, scopes->unit->offset + scope->entry, die);
}
