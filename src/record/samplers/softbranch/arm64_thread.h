/*
 * An emulated arm64 thread in the middle of an instruction. Going through these functions also
 * notes in the step what the instruction depends on.
 */
#pragma once

#include "record/samplers/softbranch/arm64_state.h"

struct arm64_thread {
    struct arm64_state state;
    struct memory_copy *memory;
    struct emulated_step *step;
    uint64_t hwcap, hwcap2; /* the processor's features, as in the auxiliary vector */
    struct {
        uint64_t address;
        size_t size; /* 0 if no exclusive load has reserved anything */
    } reserved;
    uint64_t block_move_goes_on_at; /* the next part of a block move that is already done */
    VECTOR(uint64_t) signed_here;   /* return addresses that bear our signature */
};

/* Register 31 is zero. */
static inline uint64_t arm64_get(struct arm64_thread *thread, unsigned number)
{
    if (number == ARM64_ZERO)
        return 0;
    thread->step->inputs |= ARM64_GENERAL_BIT(number);
    return thread->state.general[number];
}

static inline uint64_t arm64_get_or_sp(struct arm64_thread *thread, unsigned number)
{
    thread->step->inputs |= ARM64_GENERAL_BIT(number);
    return thread->state.general[number];
}

static inline void arm64_set(struct arm64_thread *thread, unsigned number, uint64_t value)
{
    if (number == ARM64_ZERO)
        return;
    thread->step->outputs |= ARM64_GENERAL_BIT(number);
    thread->state.general[number] = value;
}

static inline const uint8_t *arm64_get_vector(struct arm64_thread *thread, unsigned number)
{
    thread->step->inputs |= ARM64_VECTOR_BIT(number % 32);
    return thread->state.vectors[number % 32];
}

/* The rest of the register becomes zero. */
static inline void arm64_set_vector(struct arm64_thread *thread, unsigned number, const void *bytes,
                                    size_t size)
{
    uint8_t *vector = thread->state.vectors[number % 32];
    thread->step->outputs |= ARM64_VECTOR_BIT(number % 32);
    memcpy(vector, bytes, size);
    memset(vector + size, 0, thread->state.vector_size - size);
}

static inline bool arm64_load(struct arm64_thread *thread, uint64_t address, void *bytes,
                              size_t size)
{
    thread->step->loads_at = arm64_untagged(address);
    return memory_copy_read(thread->memory, arm64_untagged(address), bytes, size);
}

static inline bool arm64_store(struct arm64_thread *thread, uint64_t address, const void *bytes,
                               size_t size)
{
    thread->step->stores_at = arm64_untagged(address);
    return memory_copy_write(thread->memory, arm64_untagged(address), bytes, size);
}

static inline bool arm64_is_signed_here(const struct arm64_thread *thread, uint64_t value)
{
    if (~value & thread->state.signature_mask)
        return false;
    vector_each(known, &thread->signed_here)
        if (*known == value)
            return true;
    return false;
}

/*
 * We lack the thread's keys, so a return address gets a signature of our own, and every signature
 * counts as valid. Nothing else may depend on a value with our signature: the true one differs.
 */
static inline void arm64_sign_return_address(struct arm64_thread *thread)
{
    if (!thread->state.signature_mask)
        return;
    uint64_t value = thread->state.general[ARM64_LR] |= thread->state.signature_mask;
    if (!arm64_is_signed_here(thread, value))
        vector_push(&thread->signed_here, value);
}

static inline uint64_t arm64_without_signature(const struct arm64_thread *thread, uint64_t pointer)
{
    return pointer & ~thread->state.signature_mask;
}

/* The field of the instruction `word`. */
#define FIELD(first, width) arm64_field(word, first, width)
#define SIGNED_FIELD(first, width) arm64_signed(FIELD(first, width), width)
#define MATCHES(mask, value) ((word & (mask)) == (value))

/* Each performs the instructions of one kind. False for any that it cannot follow. */
bool arm64_load_or_store(struct arm64_thread *thread, uint32_t word);
bool arm64_exclusive_or_ordered(struct arm64_thread *thread, uint32_t word);
bool arm64_atomic(struct arm64_thread *thread, uint32_t word);
bool arm64_simd_structures(struct arm64_thread *thread, uint32_t word);
bool arm64_sve_load_or_store(struct arm64_thread *thread, uint32_t word);
bool arm64_sve_move_prefix(struct arm64_thread *thread, uint32_t word);
