/* Call trees as text. Shares are of `whole`, a period. */
#pragma once

#include "profile/tree/call_tree.h"

#include <stdio.h>

/* Printable, and marked if inlined. To be freed. */
char *function_text(const struct function *function);
/* Every node, one to a line. */
void tree_print(FILE *out, const call_tree *tree, const struct functions *functions, uint64_t whole,
                size_t columns);
/* The heaviest nodes in at most `lines` lines, with runs of single callees on one line. */
void tree_print_overview(FILE *out, const call_tree *tree, const struct functions *functions,
                         uint64_t whole, size_t lines, size_t columns);
