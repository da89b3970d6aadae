/* The answers of `sonde where`. */
#pragma once

#include "klog/render/source_position.h"
#include "klog/resolve/lookup.h"

/* Without `sources`, only the positions. Returns whether it had source text to show. */
bool place_print(FILE *out, const struct place *place, struct source_tree *sources);
json_t *place_batch_to_json(const struct place_batch *batch);
