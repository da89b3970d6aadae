/* Unwinds code that has no CFI: assembly, PLT stubs, JIT code, stripped Go. */
#pragma once

#include "space/frame_state.h"
#include "space/machine.h"

enum step { STEP_FAILED, STEP_TO_CALLER, STEP_TO_INTERRUPTED, STEP_AT_END };

/* `location` is the frame's. An interrupted function may not have built its frame yet. */
enum step frame_guess_caller(struct frame_state *state, const struct address_space *space,
                             struct location location, bool was_interrupted);
/* Whether a thread's stack starts in this function, although its CFI does not say so. */
bool is_thread_entry(struct object *object, uint64_t address);
