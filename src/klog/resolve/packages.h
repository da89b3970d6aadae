/* How each distribution ships a kernel's debug data. */
#pragma once

#include "base/arena.h"

/* What to install or give. `version` and `module` may be NULL. */
const char *debug_data_remedy(struct arena *arena, const char *release, const char *version,
                              const char *module);
