/* What the outer ends of recorded call chains say about where a kernel lay, and which it was. */
#pragma once

#include "symbolize/modules.h"

/* How far above `functions` the recorded kernel lay. False unless one offset fits best. */
bool kernel_slide_infer(const struct symbol_table *functions, const struct prescan *prescan,
                        uint64_t *slide);
/* Whether, by these names, the kernel's entry points call what they never call. */
bool kernel_slide_is_refuted(const struct symbol_table *functions, const struct prescan *prescan,
                             uint64_t slide);
/* How many of the sampled addresses it gives a name. */
size_t kernel_slide_names(const struct symbol_table *functions, const struct prescan *prescan,
                          uint64_t slide);
