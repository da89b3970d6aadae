/* Finds the module and the offset of a frame's address, in the machine as it is now. */
#pragma once

#include "process/machine.h"

void frame_locate(struct machine *machine, const struct thread *thread, uint64_t time,
                  struct frame *frame);
void stack_locate(struct machine *machine, const struct thread *thread, uint64_t time,
                  struct stack *stack);
