/* Loads on every core what naming will need. */
#pragma once

#include "symbolize/module.h"

/* Their symbols and, with `lines`, their DWARF sections. */
void modules_load_ahead(struct module *const *modules, size_t count, bool lines);
