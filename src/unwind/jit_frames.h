/* Whether a frame pointer can be followed, judged by the stack alone, as JIT code often must be. */
#pragma once

#include "unwind/frame.h"

/* Both are false for code that is no JIT's. */
bool jit_always_has_records(struct step_caches *caches, const struct unwind_frame *frame,
                            const struct process_code *code);
bool jit_is_hotspot(struct step_caches *caches, const struct unwind_frame *frame,
                    const struct process_code *code);

/*
 * The frame register may belong to an outer function. Each function in between would then have left
 * its return address on the stack, below the frame record that the register points at.
 */
bool frame_record_may_skip_callers(struct step_caches *caches, const struct unwind_frame *frame,
                                   const struct process_code *code, uint64_t recorded_caller);
