/* .debug_aranges, the optional index from addresses to units. */
#pragma once

#include "object/dwarf/spans.h"
#include "object/dwarf/unit.h"

/* Appends the ranges of code that was kept. An owner is a position in file->units, from 1. */
void dwarf_aranges_read(struct dwarf_file *file, dwarf_spans *spans);
/* The same without reading .debug_info. An owner is the number of its set, from 1. */
void dwarf_aranges_read_sets(struct dwarf_file *file, dwarf_spans *spans);
