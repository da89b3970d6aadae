/* Tells functions that a linker folded into one from aliases of one function. */
#pragma once

#include "base/arena.h"
#include "object/elf/symbol_table.h"
#include "object/symbols/debug_info.h"

/*
 * "NAME [ambiguous: OTHER]" if the group holds several functions, or others without a symbol were
 * folded into it; else NULL. `info` may be NULL.
 */
const char *folded_name(struct symbol_group group, const struct folded_functions *folded,
                        const char *name, struct debug_info *info, struct arena *text);
