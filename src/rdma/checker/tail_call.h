/* A function whose last act is a verbs call jumps to it, and so is missing from the stack. */
#pragma once

#include "object/object.h"

/*
 * Appends, innermost first, the frames that are missing between the call which returns to
 * `return_address` and the library. Where several jumps could have been the one, there is only
 * the function that was called, without a line. With `unmaps` the library was entered by munmap,
 * free or the like. False if the call does not tell where it went.
 */
bool tail_call_frames(struct object *object, uint64_t return_address, bool unmaps,
                      source_frames *frames);
/* The same for a call from another object to the function at `callee`. */
void tail_call_frames_in(struct object *object, uint64_t callee, bool unmaps,
                         source_frames *frames);
