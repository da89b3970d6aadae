/*
 * /proc shows no link register, and an arm64 leaf keeps its return address nowhere else. System
 * calls are often made by such leaves. The caller's own return address is on the stack, though. The
 * call before that names the caller, and the caller's code shows where it calls the leaf.
 */
#pragma once

#include "unwind/frame.h"

/* Sets a missing link register of an interrupted leaf, if only one value fits its `rule`. */
void link_search(struct step_caches *caches, const struct unwind_frame *leaf,
                 const struct unwind_rule *rule, struct frame_state *state);
