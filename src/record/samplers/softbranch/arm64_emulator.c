/* Branches and system instructions are worked out here. The rest is passed on. */
#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_stub.h"
#include "record/samplers/softbranch/arm64_thread.h"
#include "record/samplers/softbranch/stub_memory.h"

#include <linux/perf_event.h>
#include <sys/auxv.h>

#ifndef HWCAP2_HBC
#define HWCAP2_HBC (UINT64_C(1) << 44)
#endif

enum { BARRIER_CYCLES = 10, SIGNING_CYCLES = 4, MAX_ZEROED_BLOCK = 2048 };

struct arm64_emulator {
    struct emulator functions;
    struct arm64_stubs *stubs;
    struct arm64_thread thread;
};

static void free_emulator(struct emulator *self)
{
    struct arm64_emulator *emulator = (struct arm64_emulator *)self;
    arm64_stubs_free(emulator->stubs);
    vector_free(&emulator->thread.signed_here);
    free(emulator);
}

static bool start_thread(struct emulator *self, const struct tracee *tracee,
                         const struct thread_registers *registers, struct memory_copy *memory)
{
    struct arm64_emulator *emulator = (struct arm64_emulator *)self;
    struct arm64_thread *thread = &emulator->thread;
    thread->memory = memory;
    thread->reserved.size = thread->signed_here.count = thread->block_move_goes_on_at = 0;
    stub_memory_allow_faults();
    return !registers->is_32bit && arm64_state_read(&thread->state, tracee, registers);
}

const struct arm64_state *emulator_state(const struct emulator *emulator)
{
    return &((const struct arm64_emulator *)emulator)->thread.state;
}

static bool holds(struct arm64_thread *thread, unsigned condition)
{
    uint64_t flags = thread->state.flags;
    bool negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1,
         overflow = flags >> 28 & 1;
    bool not_less = negative == overflow;
    bool even_conditions[] = {zero,           carry,    negative,         overflow,
                              carry && !zero, not_less, not_less && !zero};
    thread->step->inputs |= ARM64_FLAGS_BIT;
    return condition / 2 == ARRAY_SIZE(even_conditions) ||
           even_conditions[condition / 2] != (condition & 1);
}

static bool branch(struct arm64_thread *thread, uint8_t type, bool is_taken, uint64_t target)
{
    struct emulated_step *step = thread->step;
    if (type == PERF_BR_CALL || type == PERF_BR_IND_CALL)
        thread->state.general[ARM64_LR] = step->next;
    step->branch_type = type;
    step->is_taken = is_taken;
    if (is_taken)
        step->next = arm64_untagged(target);
    return true;
}

static bool branch_to_register(struct arm64_thread *thread, uint32_t word)
{
    static const uint8_t types[] = {PERF_BR_IND, PERF_BR_IND_CALL, PERF_BR_RET};
    unsigned kind = FIELD(21, 2);
    if (kind >= ARRAY_SIZE(types))
        return false;
    if (MATCHES(0xff9ffc1f, 0xd61f0000))
        return branch(thread, types[kind], true, arm64_get(thread, FIELD(5, 5)));
    bool returns = types[kind] == PERF_BR_RET;
    bool authenticates = returns
                             ? MATCHES(0xfffffbff, 0xd65f0bff)
                             : MATCHES(0xff9ff81f, 0xd61f081f) || MATCHES(0xff9ff800, 0xd71f0800);
    uint64_t target = arm64_get(thread, returns ? ARM64_LR : FIELD(5, 5));
    return authenticates && thread->state.signature_mask &&
           branch(thread, types[kind], true, arm64_without_signature(thread, target));
}

static bool branch_on_register(struct arm64_thread *thread, uint32_t word)
{
    uint64_t value = arm64_get(thread, FIELD(0, 5));
    bool tests_bit = FIELD(25, 1);
    uint64_t bits = tests_bit      ? UINT64_C(1) << (FIELD(31, 1) << 5 | FIELD(19, 5))
                    : FIELD(31, 1) ? UINT64_MAX
                                   : UINT32_MAX;
    uint64_t distance = tests_bit ? SIGNED_FIELD(5, 14) : SIGNED_FIELD(5, 19);
    return !arm64_is_signed_here(thread, value) &&
           branch(thread, PERF_BR_COND, ((value & bits) != 0) == FIELD(24, 1),
                  thread->state.pc + 4 * distance);
}

static bool remove_signature(struct arm64_thread *thread, unsigned number)
{
    if (!thread->state.signature_mask)
        return true;
    uint64_t pointer = arm64_get(thread, number);
    arm64_set(thread, number, arm64_without_signature(thread, pointer));
    thread->step->cycles = SIGNING_CYCLES;
    /* What becomes of a kernel address depends on how the kernel was built. */
    return (int64_t)arm64_untagged(pointer) >= 0;
}

/* A processor that lacks a hint's feature does nothing. */
static bool take_hint(struct arm64_thread *thread, unsigned hint)
{
    enum { NOP, YIELD, SEV = 4, SEVL, DGH, XPACLRI, AUTIA1716 = 12, AUTIB1716 = 14, CSDB = 20 };
    enum { PACIAZ = 24, PACIBSP = 27, AUTIAZ, AUTIBSP = 31, BTI, PACM = 39, CHKFEAT };
    switch (hint) {
    case PACIAZ ... PACIBSP:
        arm64_sign_return_address(thread);
        return true;
    case XPACLRI:
    case AUTIAZ ... AUTIBSP:
        return remove_signature(thread, ARM64_LR);
    case AUTIA1716:
    case AUTIB1716:
        return remove_signature(thread, 17);
    case CHKFEAT:
        thread->state.general[16] &= ~(uint64_t)thread->state.has_shadow_stack;
        return true;
    case NOP:
    case YIELD:
    case SEV ... DGH:
    case CSDB:
    case BTI ... PACM:
        return true;
    default:
        return false;
    }
}

/* dc zva. */
static bool zero_block(struct arm64_thread *thread, uint64_t address)
{
    static const uint8_t zeros[MAX_ZEROED_BLOCK];
    uint64_t id;
    __asm__("mrs %0, dczid_el0" : "=r"(id));
    uint64_t size = UINT64_C(4) << (id & 31); /* huge if the instruction is forbidden */
    return size <= sizeof(zeros) && arm64_store(thread, address & -size, zeros, size);
}

static bool compute(struct arm64_emulator *emulator, uint32_t word)
{
    struct arm64_thread *thread = &emulator->thread;
    bool lr_is_unknown = arm64_is_signed_here(thread, thread->state.general[ARM64_LR]);
    return arm64_stubs_run(emulator->stubs, word, &thread->state, thread->step) &&
           !(lr_is_unknown && thread->step->inputs & ARM64_GENERAL_BIT(ARM64_LR));
}

static bool perform_system(struct arm64_emulator *emulator, uint32_t word)
{
    struct arm64_thread *thread = &emulator->thread;
    if (MATCHES(0xfffff01f, 0xd503201f))
        return take_hint(thread, FIELD(5, 7));
    if (MATCHES(0xfffff0ff, 0xd503305f)) { /* clrex */
        thread->reserved.size = 0;
        return true;
    }
    if (MATCHES(0xfffff0df, 0xd503309f) || MATCHES(0xfffff0ff, 0xd50330df) || /* dsb, dmb, isb */
        (word == 0xd50330ff && thread->hwcap & HWCAP_SB)) {
        thread->step->cycles = BARRIER_CYCLES;
        return true;
    }
    switch (word & ~31U) {
    case 0xd53bd040: /* mrs tpidr_el0 */
        arm64_set(thread, FIELD(0, 5), thread->state.thread_pointer);
        return true;
    case 0xd51bd040: /* msr tpidr_el0 */
        thread->state.thread_pointer = arm64_get(thread, FIELD(0, 5));
        return true;
    case 0xd50b7420:
        return zero_block(thread, arm64_get(thread, FIELD(0, 5)));
    case 0xd50b7520: /* ic ivau */
    case 0xd50b7a20: /* dc cvac */
    case 0xd50b7b20: /* dc cvau */
    case 0xd50b7e20: /* dc civac */
        return true;
    default:
        return compute(emulator, word);
    }
}

static bool perform(struct arm64_emulator *emulator, uint32_t word)
{
    struct arm64_thread *thread = &emulator->thread;
    uint64_t pc = thread->state.pc;
    if (MATCHES(0x0a000000, 0x08000000))
        return arm64_load_or_store(thread, word);
    if (MATCHES(0xff000000, 0x54000000)) /* b.cond, bc.cond */
        return (!FIELD(4, 1) || thread->hwcap2 & HWCAP2_HBC) &&
               branch(thread, PERF_BR_COND, holds(thread, FIELD(0, 4)),
                      pc + 4 * SIGNED_FIELD(5, 19));
    if (MATCHES(0x7c000000, 0x34000000)) /* cbz, cbnz, tbz, tbnz */
        return branch_on_register(thread, word);
    if (MATCHES(0x7c000000, 0x14000000)) /* b, bl */
        return branch(thread, FIELD(31, 1) ? PERF_BR_CALL : PERF_BR_UNCOND, true,
                      pc + 4 * SIGNED_FIELD(0, 26));
    if (MATCHES(0xfe000000, 0xd6000000))
        return branch_to_register(thread, word);
    if (MATCHES(0x1f000000, 0x10000000)) { /* adr, adrp */
        uint64_t distance = SIGNED_FIELD(5, 19) << 2 | FIELD(29, 2);
        arm64_set(thread, FIELD(0, 5),
                  FIELD(31, 1) ? ((pc >> 12) + distance) << 12 : pc + distance);
        return true;
    }
    if (MATCHES(0xffc00000, 0xd5000000))
        return perform_system(emulator, word);
    if (MATCHES(0xfffff000, 0xdac11000) || MATCHES(0xfffff3e0, 0xdac133e0) || /* autia to autdzb */
        MATCHES(0xfffffbe0, 0xdac143e0))                                      /* xpaci, xpacd */
        return thread->state.signature_mask && remove_signature(thread, FIELD(0, 5));
    if (MATCHES(0x9e000000, 0x84000000))
        return arm64_sve_load_or_store(thread, word);
    if (MATCHES(0xfffffc00, 0x0420bc00) || MATCHES(0xff3ee000, 0x04102000))
        return arm64_sve_move_prefix(thread, word);
    return compute(emulator, word);
}

static bool step_thread(struct emulator *self, struct emulated_step *step)
{
    struct arm64_emulator *emulator = (struct arm64_emulator *)self;
    struct arm64_thread *thread = &emulator->thread;
    uint64_t pc = thread->state.pc;
    /* Code counts as used, since another thread may be rewriting it. */
    uint32_t word;
    if (pc % sizeof(word) || !memory_copy_read(thread->memory, pc, &word, sizeof(word)))
        return false;
    *step = (struct emulated_step){.address = pc, .next = pc + sizeof(word)};
    thread->step = step;
    if (!perform(emulator, word))
        return false;
    thread->state.pc = step->next;
    return true;
}

struct error *arm64_emulator_open(struct emulator **result)
{
    struct arm64_stubs *stubs;
    TRY(arm64_stubs_open(&stubs));
    struct arm64_emulator *emulator = xcalloc(1, sizeof(*emulator));
    emulator->functions = (struct emulator){start_thread, step_thread, free_emulator};
    emulator->stubs = stubs;
    emulator->thread.hwcap = getauxval(AT_HWCAP);
    emulator->thread.hwcap2 = getauxval(AT_HWCAP2);
    *result = &emulator->functions;
    return NULL;
}

#endif
