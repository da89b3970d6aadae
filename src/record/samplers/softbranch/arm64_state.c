#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_state.h"

#include "record/tracer/arm64_access.h"

#include <sys/prctl.h>

#include <asm/ptrace.h>
#include <elf.h>

/* Register sets that older headers lack. */
enum { STREAMING_SVE_SET = 0x40b, FPMR_SET = 0x40e, SHADOW_STACK_SET = 0x410 };
enum { SIMD_SIZE = 16 };

/* 0 if the machine lacks the set. */
static uint64_t first_word_of(const struct tracee *tracee, unsigned set)
{
    uint64_t word = 0;
    arm64_get_set(tracee, set, &word, sizeof(word));
    return word;
}

static bool read_simd(struct arm64_state *state, const struct tracee *tracee)
{
    struct user_fpsimd_state simd;
    if (!arm64_get_set(tracee, NT_PRFPREG, &simd, sizeof(simd)))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(state->vectors); i++)
        memcpy(state->vectors[i], &simd.vregs[i], SIMD_SIZE);
    state->fpcr = simd.fpcr;
    state->fpsr = simd.fpsr;
    return true;
}

/* Stubs run at our own vector length, so they are of no use for a thread that has chosen another.
 */
static void read_sve(struct arm64_state *state, const struct tracee *tracee)
{
    union {
        struct user_sve_header header;
        uint8_t bytes[SVE_PT_SIZE(ARM64_MAX_VECTOR_SIZE / SIMD_SIZE, SVE_PT_REGS_SVE)];
    } set;
    struct iovec room = {&set, sizeof(set)};
    if (tracee_request(tracee, PTRACE_GETREGSET, NT_ARM_SVE, (uintptr_t)&room) != 0 ||
        set.header.vl > ARM64_MAX_VECTOR_SIZE ||
        set.header.vl != (prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK))
        return;
    unsigned size = state->vector_size = set.header.vl, quadwords = size / SIMD_SIZE;
    state->last_unit = ARM64_SVE;
    state->uses_sve = set.header.flags & SVE_PT_REGS_SVE;
    if (!state->uses_sve)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(state->vectors); i++)
        memcpy(state->vectors[i], set.bytes + SVE_PT_SVE_ZREG_OFFSET(quadwords, i), size);
    for (size_t i = 0; i < ARRAY_SIZE(state->predicates); i++)
        memcpy(state->predicates[i], set.bytes + SVE_PT_SVE_PREG_OFFSET(quadwords, i), size / 8);
}

/* SME's streaming mode and the 8-bit float formats change what vector instructions do. */
static bool has_other_vector_mode(const struct tracee *tracee)
{
    struct user_sve_header streaming = {0};
    arm64_get_set(tracee, STREAMING_SVE_SET, &streaming, sizeof(streaming));
    return streaming.flags & SVE_PT_REGS_SVE || first_word_of(tracee, FPMR_SET);
}

bool arm64_state_read(struct arm64_state *state, const struct tracee *tracee,
                      const struct thread_registers *registers)
{
    *state = (struct arm64_state){
        .flags = registers->all.pstate & (PSR_N_BIT | PSR_Z_BIT | PSR_C_BIT | PSR_V_BIT),
        .pc = registers->all.pc,
        .thread_pointer = tracee_control_block(tracee, registers),
        .signature_mask = tracee_signature_mask(tracee),
        .vector_size = SIMD_SIZE,
        .has_shadow_stack = first_word_of(tracee, SHADOW_STACK_SET) & 1,
    };
    memcpy(state->general, registers->all.regs, sizeof(registers->all.regs));
    state->general[ARM64_SP] = registers->all.sp;
    if (!has_other_vector_mode(tracee)) {
        state->last_unit = ARM64_SIMD;
        read_sve(state, tracee);
    }
    return read_simd(state, tracee);
}

#endif
