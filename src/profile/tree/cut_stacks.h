/* Tells the user why stacks are not whole. */
#pragma once

#include "sample/stack.h"

/* One line for each cause, with what helps. The weights are those of the stacks, by their end. */
void note_cut_stacks(string_vector *notes, uint64_t stack_dump_size,
                     const uint64_t weights[static STACK_END_KINDS]);
