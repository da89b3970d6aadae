/* A module's names as a recording or an archive carries them. */
#pragma once

#include "base/format/json.h"
#include "symbolize/module.h"

/* Those of these sorted offsets; NULL if there are none. */
json_t *module_export_names(struct module *module, const u64_vector *offsets, bool with_lines);
