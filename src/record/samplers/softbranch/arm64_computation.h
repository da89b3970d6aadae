/* Tells the arm64 instructions that only compute, from registers to registers. */
#pragma once

#include "record/samplers/softbranch/arm64_state.h"

struct arm64_computation {
    uint32_t word;         /* the instruction, with another register in place of sp */
    uint8_t stack_pointer; /* that register; ARM64_SP if it needs none */
    uint8_t unit, cycles;
    uint64_t inputs, outputs;
};

bool arm64_computation_decode(uint32_t word, struct arm64_computation *computation);
