/* The registers of an emulated arm64 thread. */
#pragma once

#include "record/samplers/softbranch/emulator.h"

enum { ARM64_LR = 30, ARM64_SP = 31, ARM64_ZERO = 31, ARM64_MAX_VECTOR_SIZE = 256 };

/* Which registers an instruction can name. Each set includes those before it. */
enum arm64_unit { ARM64_INTEGER, ARM64_SIMD, ARM64_SVE };

/* arm64_stub.c's assembly knows the places of the fields up to `predicates`. */
struct arm64_state {
    uint64_t general[32], flags, fpcr, fpsr;
    _Alignas(16) uint8_t vectors[32][ARM64_MAX_VECTOR_SIZE];
    uint8_t predicates[16][ARM64_MAX_VECTOR_SIZE / 8];
    uint64_t pc, thread_pointer;
    uint64_t signature_mask;   /* the bits of a pointer that pointer authentication uses, if any */
    unsigned vector_size;      /* in bytes */
    enum arm64_unit last_unit; /* instructions of later ones cannot be followed */
    bool uses_sve;             /* if not, all that SVE adds to the registers is zero */
    bool has_shadow_stack;
};

/* False if the thread has gone. */
bool arm64_state_read(struct arm64_state *state, const struct tracee *tracee,
                      const struct thread_registers *registers);
/* For tests. */
const struct arm64_state *emulator_state(const struct emulator *emulator);

/*
 * Bits for an emulated_step's inputs and outputs. There are too few, so the flags and predicates
 * share those of registers that are seldom used. That can only spoil an estimate of time.
 */
#define ARM64_GENERAL_BIT(number) (UINT64_C(1) << (number))
#define ARM64_VECTOR_BIT(number) (UINT64_C(1) << (32 + (number)))
#define ARM64_PREDICATE_BIT(number) ARM64_VECTOR_BIT(8 + (number) % 8)
#define ARM64_FLAGS_BIT ARM64_GENERAL_BIT(18)

static inline unsigned arm64_field(uint32_t word, unsigned first, unsigned width)
{
    return word >> first & ((1U << width) - 1);
}

/* Extends the sign of the lowest `width` bits. */
static inline uint64_t arm64_signed(uint64_t value, unsigned width)
{
    return (uint64_t)((int64_t)(value << (64 - width)) >> (64 - width));
}

/* Linux has the processor ignore the top byte of an address. */
static inline uint64_t arm64_untagged(uint64_t address)
{
    return arm64_signed(address, 56);
}
