/* Loads on every core what naming will need. */
#pragma once

#include "symbolize/naming.h"

enum naming_detail { DETAIL_SYMBOLS, DETAIL_LINES, DETAIL_INLINED_FRAMES };

/* Their symbols, and the DWARF sections that the detail needs. */
void modules_load_ahead(struct module *const *modules, size_t count, enum naming_detail detail);

/*
 * Returns the symbol of each location that has a module, to be freed, and loads what their lines or
 * frames need.
 */
struct symbol *locations_name(const struct location *locations, size_t count,
                              enum naming_detail detail);
