/* The answers of `sonde where`. */
#pragma once

#include "klog/render/source_position.h"
#include "klog/resolve/lookup.h"

/* Without `sources`, only the positions. Returns whether it had source text to show. */
bool lookup_print(FILE *out, const struct lookup *lookup, struct source_tree *sources);
json_t *lookup_batch_to_json(const struct lookup_batch *batch);
