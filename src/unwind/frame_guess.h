/* Finds the caller of code that has no CFI: assembly, PLT stubs, JIT code, stripped Go. */
#pragma once

#include "unwind/frame.h"

/*
 * `code` is at the frame's address. Only a step that the code bears out is taken. Otherwise it is
 * false, and `caller` has only the marks of what a trustworthy way lacked.
 */
bool frame_guess_caller(struct step_caches *caches, const struct unwind_frame *frame,
                        struct process_code *code, struct unwind_frame *caller);
