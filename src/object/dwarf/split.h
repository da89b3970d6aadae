/* Split DWARF: the program has only skeleton units, and their entries are in .dwo or .dwp files. */
#pragma once

#include "object/dwarf/unit.h"

/*
 * The unit that holds this one's functions. That is the unit itself if it is no skeleton, or if its
 * file is missing, which is noted as a problem. Each call looks again, so keep the result.
 */
struct dwarf_unit *dwarf_split_resolve(struct dwarf_unit *unit);
