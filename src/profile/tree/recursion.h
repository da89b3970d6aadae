/* Folds recursion out of a table's tree, so that its hottest paths fit on a screen. */
#pragma once

#include "profile/tree/call_tree.h"

/* The callees of the whole table, where calls that at once repeat themselves, as in a > b > a > b,
 * count as one round. */
void call_tree_build_folded(call_tree *tree, const struct table *table, uint64_t least);
