/* The names of functions, which may be spread over several entries, units and files. */
#pragma once

#include "object/dwarf/unit.h"

struct dwarf_function {
    const char *name; /* the linkage name, else the plain one; NULL if not known */
    uint32_t line;
    struct dwarf_value file; /* in the line table of the unit that was asked; no form if not */
};

/* For a subprogram or an inlined call. */
struct dwarf_function dwarf_function_of(struct dwarf_unit *unit, const struct dwarf_die *die);

/* Adds the names of a unit's functions that have a body to a set of their hashes. */
void dwarf_names_collect(struct dwarf_unit *unit, struct map *names);
bool dwarf_names_contain(const struct map *names, const char *name);
