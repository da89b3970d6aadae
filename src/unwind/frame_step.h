/* One step of unwinding: to a caller that has been checked, or to the reason why there is none. */
#pragma once

#include "unwind/frame.h"

/* Moves the frame to its caller. Otherwise it is false, and `end` says how the stack ends. */
bool frame_step(struct step_caches *caches, struct unwind_frame *frame, enum stack_end *end);
/* For a state whose last read fell outside a sample's stack dump. */
enum stack_end why_read_missed(const struct frame_state *state, const struct sample_record *sample);
