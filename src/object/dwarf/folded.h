/*
 * Finds the functions that a linker folded away without leaving a symbol, as mold does. Their
 * entries have lost their addresses, but their line sequences start at the function that was kept.
 */
#pragma once

#include "object/dwarf/lines.h"
#include "object/dwarf/unit.h"

struct sequence_start {
    uint64_t address;
    uint32_t unit; /* as the caller numbers them */
};

typedef VECTOR(struct sequence_start) sequence_starts;
typedef VECTOR(const char *) linkage_names;

/* Appends where a unit's sequences may start. Much quicker than reading its line table. */
void dwarf_find_sequence_starts(struct dwarf_unit *unit, uint32_t number, sequence_starts *starts);

struct folded_query {
    uint64_t address, size; /* of the function that was kept */
    const struct map
        *symbol_names; /* by hash_bytes; a function with a symbol was not folded away */
};

struct folded_functions {
    linkage_names names; /* of those without a symbol, as far as they can be told */
    size_t count;        /* of all functions at the address, the kept one too */
};

/* Adds a unit's functions. */
void dwarf_find_folded(struct dwarf_unit *functions, const struct dwarf_lines *lines,
                       const struct folded_query *query, struct folded_functions *folded);
