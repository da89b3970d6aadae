/* Exclusive, ordered and atomic accesses. They fault unless they are aligned. */
#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_thread.h"

#include <sys/auxv.h>

enum { ATOMIC_CYCLES = 12, NOT_USED = 31 };

/* One register or two, and the memory that they go with. */
struct atomic_access {
    uint64_t address;
    size_t part_size, size;
};

static struct atomic_access access_of(struct arm64_thread *thread, uint32_t word, bool is_pair)
{
    size_t part_size = is_pair ? 4U << FIELD(30, 1) : 1U << FIELD(30, 2);
    return (struct atomic_access){arm64_get_or_sp(thread, FIELD(5, 5)), part_size,
                                  part_size << is_pair};
}

/* As the registers would lie in memory. */
static __uint128_t get_parts(struct arm64_thread *thread, struct atomic_access access,
                             unsigned first, unsigned second)
{
    __uint128_t value = 0;
    uint64_t parts[] = {arm64_get(thread, first), arm64_get(thread, second)};
    for (size_t at = 0; at < access.size; at += access.part_size)
        memcpy((uint8_t *)&value + at, &parts[at != 0], access.part_size);
    return value;
}

static void set_parts(struct arm64_thread *thread, struct atomic_access access, unsigned first,
                      unsigned second, __uint128_t value)
{
    for (size_t at = 0; at < access.size; at += access.part_size) {
        uint64_t part = 0;
        memcpy(&part, (uint8_t *)&value + at, access.part_size);
        arm64_set(thread, at ? second : first, part);
    }
}

static bool load(struct arm64_thread *thread, struct atomic_access access, __uint128_t *value)
{
    *value = 0;
    return access.address % access.size == 0 &&
           arm64_load(thread, access.address, value, access.size);
}

static bool store(struct arm64_thread *thread, struct atomic_access access, __uint128_t value)
{
    return access.address % access.size == 0 &&
           arm64_store(thread, access.address, &value, access.size);
}

static bool load_registers(struct arm64_thread *thread, struct atomic_access access, unsigned first,
                           unsigned second)
{
    __uint128_t value;
    if (!load(thread, access, &value))
        return false;
    set_parts(thread, access, first, second, value);
    return true;
}

static bool compare_and_swap(struct arm64_thread *thread, uint32_t word, bool is_pair)
{
    unsigned expected = FIELD(16, 5), wanted = FIELD(0, 5);
    struct atomic_access access = access_of(thread, word, is_pair);
    __uint128_t old;
    if (!(thread->hwcap & HWCAP_ATOMICS) || FIELD(10, 5) != NOT_USED ||
        (is_pair && (expected | wanted) & 1) || !load(thread, access, &old))
        return false;
    if (old == get_parts(thread, access, expected, expected | is_pair) &&
        !store(thread, access, get_parts(thread, access, wanted, wanted | is_pair)))
        return false;
    set_parts(thread, access, expected, expected | is_pair, old);
    thread->step->may_lock = true;
    thread->step->cycles = ATOMIC_CYCLES;
    return true;
}

/* Stopping the thread has cleared its reservation, so a store without our load truly fails. */
static bool store_exclusive(struct arm64_thread *thread, uint32_t word, struct atomic_access access)
{
    unsigned status = FIELD(16, 5), first = FIELD(0, 5), second = FIELD(10, 5), base = FIELD(5, 5);
    bool is_reserved = thread->reserved.size;
    /* Processors differ in what they make of these. */
    if (status == first || (FIELD(21, 1) && status == second) ||
        (status == base && base != ARM64_SP) || access.address % access.size ||
        (is_reserved &&
         (thread->reserved.address != access.address || thread->reserved.size != access.size)))
        return false;
    if (is_reserved && !store(thread, access, get_parts(thread, access, first, second)))
        return false;
    thread->reserved.size = 0;
    arm64_set(thread, status, !is_reserved);
    thread->step->may_lock = is_reserved;
    thread->step->cycles = ATOMIC_CYCLES;
    return true;
}

bool arm64_exclusive_or_ordered(struct arm64_thread *thread, uint32_t word)
{
    bool is_ordered = FIELD(23, 1), is_load = FIELD(22, 1), is_pair = FIELD(21, 1);
    if (is_pair && (is_ordered || !FIELD(31, 1)))
        return compare_and_swap(thread, word, !is_ordered);
    unsigned first = FIELD(0, 5), second = FIELD(10, 5);
    if ((!is_pair && second != NOT_USED) || ((is_load || is_ordered) && FIELD(16, 5) != NOT_USED) ||
        (is_ordered && !FIELD(15, 1)) || (is_load && is_pair && first == second))
        return false;
    struct atomic_access access = access_of(thread, word, is_pair);
    if (!is_load)
        return is_ordered ? store(thread, access, arm64_get(thread, first))
                          : store_exclusive(thread, word, access);
    if (!is_ordered) {
        thread->reserved.address = access.address;
        thread->reserved.size = access.size;
    }
    return load_registers(thread, access, first, second);
}

enum atomic_operation {
    ADD,
    CLEAR,
    FLIP,
    SET,
    SIGNED_MAX,
    SIGNED_MIN,
    UNSIGNED_MAX,
    UNSIGNED_MIN,
    SWAP
};

/* Extending both signs keeps the unsigned order too. */
static uint64_t combine(enum atomic_operation operation, uint64_t old, uint64_t operand,
                        unsigned width)
{
    old = arm64_signed(old, width);
    operand = arm64_signed(operand, width);
    switch (operation) {
    case ADD:
        return old + operand;
    case CLEAR:
        return old & ~operand;
    case FLIP:
        return old ^ operand;
    case SET:
        return old | operand;
    case SIGNED_MAX:
        return (int64_t)old > (int64_t)operand ? old : operand;
    case SIGNED_MIN:
        return (int64_t)old < (int64_t)operand ? old : operand;
    case UNSIGNED_MAX:
        return MAX(old, operand);
    case UNSIGNED_MIN:
        return MIN(old, operand);
    default:
        return operand;
    }
}

bool arm64_atomic(struct arm64_thread *thread, uint32_t word)
{
    struct atomic_access access = access_of(thread, word, false);
    unsigned result = FIELD(0, 5);
    if (MATCHES(0x3ffffc00, 0x38bfc000)) /* ldapr */
        return thread->hwcap & HWCAP_LRCPC && load_registers(thread, access, result, NOT_USED);
    enum atomic_operation operation = FIELD(12, 4);
    uint64_t operand = arm64_get(thread, FIELD(16, 5));
    __uint128_t old;
    if (!(thread->hwcap & HWCAP_ATOMICS) || operation > SWAP || !load(thread, access, &old) ||
        !store(thread, access,
               combine(operation, (uint64_t)old, operand, 8 * (unsigned)access.size)))
        return false;
    arm64_set(thread, result, (uint64_t)old);
    thread->step->may_lock = result != ARM64_ZERO;
    thread->step->cycles = ATOMIC_CYCLES;
    return true;
}

#endif
