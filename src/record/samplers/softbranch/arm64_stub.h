/*
 * Lets the processor itself compute, so that every result and flag is exact. A stub is one
 * instruction, and it runs with all of the emulated registers of its unit but the stack pointer.
 *
 * Only the classes of arm64_computation.c get a stub. They reach no memory and do not branch.
 */
#pragma once

#include "record/samplers/softbranch/arm64_state.h"

struct arm64_stubs;

struct error *arm64_stubs_open(struct arm64_stubs **stubs);
void arm64_stubs_free(struct arm64_stubs *stubs);

/* False if the instruction does more than compute, or faulted. Sets what `step` has on time. */
bool arm64_stubs_run(struct arm64_stubs *stubs, uint32_t word, struct arm64_state *state,
                     struct emulated_step *step);
