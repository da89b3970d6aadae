/* Loads and stores of one register or a pair, and block moves. */
#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_thread.h"

#include <sys/auxv.h>

#ifndef HWCAP2_MOPS
#define HWCAP2_MOPS (UINT64_C(1) << 43)
#endif

enum { MAX_BLOCK_SIZE = 16 << 10, BLOCK_START_CYCLES = 10, BLOCK_BYTES_A_CYCLE = 32 };

struct arm64_transfer {
    unsigned size;
    bool is_load, is_vector;
    unsigned signed_width; /* of the register, if the value's sign is extended; else 0 */
};

enum indexing { BY_OFFSET, POST_INDEXED, PRE_INDEXED };

static bool move_vector(struct arm64_thread *thread, struct arm64_transfer transfer,
                        unsigned number, uint64_t address)
{
    uint8_t bytes[16];
    if (thread->state.last_unit < ARM64_SIMD)
        return false;
    if (!transfer.is_load)
        return arm64_store(thread, address, arm64_get_vector(thread, number), transfer.size);
    if (!arm64_load(thread, address, bytes, transfer.size))
        return false;
    arm64_set_vector(thread, number, bytes, transfer.size);
    return true;
}

static bool move(struct arm64_thread *thread, struct arm64_transfer transfer, unsigned number,
                 uint64_t address)
{
    if (transfer.is_vector)
        return move_vector(thread, transfer, number, address);
    uint64_t value = transfer.is_load ? 0 : arm64_get(thread, number);
    if (!transfer.is_load)
        return arm64_store(thread, address, &value, transfer.size);
    if (!arm64_load(thread, address, &value, transfer.size))
        return false;
    if (transfer.signed_width)
        value = arm64_signed(value, 8 * transfer.size);
    arm64_set(thread, number, transfer.signed_width == 32 ? (uint32_t)value : value);
    return number == ARM64_LR || !arm64_is_signed_here(thread, value);
}

/* The new base is ready long before what is loaded, so it does not count as an output. */
static bool move_indexed(struct arm64_thread *thread, struct arm64_transfer transfer,
                         unsigned number, unsigned base, uint64_t address, uint64_t offset,
                         enum indexing indexing)
{
    if (indexing != BY_OFFSET) {
        /* Processors differ in what they make of this. */
        if (!transfer.is_vector && number == base && base != ARM64_SP)
            return false;
        thread->state.general[base] = address + offset;
    }
    return move(thread, transfer, number, indexing == POST_INDEXED ? address : address + offset);
}

static bool load_literal(struct arm64_thread *thread, uint32_t word)
{
    unsigned kind = FIELD(30, 2);
    struct arm64_transfer transfer = {4U << kind, true, FIELD(26, 1), 0};
    if (kind == 3) /* a prefetch */
        return !transfer.is_vector;
    if (kind == 2 && !transfer.is_vector)
        transfer = (struct arm64_transfer){4, true, false, 64};
    return move(thread, transfer, FIELD(0, 5), thread->state.pc + 4 * SIGNED_FIELD(5, 19));
}

static bool move_pair(struct arm64_thread *thread, uint32_t word)
{
    static const enum indexing indexings[] = {BY_OFFSET, POST_INDEXED, BY_OFFSET, PRE_INDEXED};
    unsigned kind = FIELD(30, 2), first = FIELD(0, 5), second = FIELD(10, 5), base = FIELD(5, 5);
    struct arm64_transfer transfer = {4U << kind, FIELD(22, 1), FIELD(26, 1), 0};
    if (!transfer.is_vector) {
        transfer.size = kind == 2 ? 8 : 4;
        transfer.signed_width = kind == 1 ? 64 : 0;
    }
    if (kind == 3 || (transfer.signed_width && (!transfer.is_load || !FIELD(23, 2))) ||
        (transfer.is_load && first == second))
        return false;
    uint64_t address = arm64_get_or_sp(thread, base), offset = SIGNED_FIELD(15, 7) * transfer.size;
    enum indexing indexing = indexings[FIELD(23, 2)];
    if (indexing != BY_OFFSET && !transfer.is_vector && second == base && base != ARM64_SP)
        return false;
    return move_indexed(thread, transfer, first, base, address, offset, indexing) &&
           move(thread, transfer, second,
                address + (indexing == POST_INDEXED ? 0 : offset) + transfer.size);
}

/* By the fields that all moves of one register share. False if they mean none. */
static bool decode_transfer(uint32_t word, struct arm64_transfer *transfer)
{
    unsigned scale = FIELD(30, 2), kind = FIELD(22, 2);
    if (FIELD(26, 1)) {
        *transfer = (struct arm64_transfer){kind & 2 ? 16 : 1U << scale, kind & 1, true, 0};
        return kind < 2 || scale == 0;
    }
    *transfer = (struct arm64_transfer){1U << scale, kind != 0, false,
                                        kind < 2    ? 0
                                        : kind == 2 ? 64
                                                    : 32};
    return !transfer->signed_width || 8 * transfer->size < transfer->signed_width;
}

static bool move_single(struct arm64_thread *thread, uint32_t word)
{
    static const enum indexing indexings[] = {BY_OFFSET, POST_INDEXED, BY_OFFSET, PRE_INDEXED};
    bool is_scaled = FIELD(24, 1), has_index = !is_scaled && FIELD(21, 1);
    if (has_index && !FIELD(14, 1))
        return false;
    struct arm64_transfer transfer;
    if (!decode_transfer(word, &transfer)) /* a prefetch, or nothing */
        return MATCHES(0xc4c00000, 0xc0800000) && (is_scaled || has_index || !FIELD(10, 2));
    enum indexing indexing = BY_OFFSET;
    uint64_t offset;
    if (is_scaled) {
        offset = (uint64_t)FIELD(10, 12) * transfer.size;
    } else if (has_index) {
        offset = arm64_get(thread, FIELD(16, 5));
        if (!FIELD(13, 1))
            offset = FIELD(15, 1) ? arm64_signed(offset, 32) : (uint32_t)offset;
        offset *= FIELD(12, 1) ? transfer.size : 1;
    } else {
        if (transfer.is_vector && FIELD(10, 2) == 2)
            return false;
        offset = SIGNED_FIELD(12, 9);
        indexing = indexings[FIELD(10, 2)];
    }
    return move_indexed(thread, transfer, FIELD(0, 5), FIELD(5, 5),
                        arm64_get_or_sp(thread, FIELD(5, 5)), offset, indexing);
}

/* ldapur and stlur. */
static bool move_ordered(struct arm64_thread *thread, uint32_t word)
{
    struct arm64_transfer transfer;
    uint64_t address = arm64_get_or_sp(thread, FIELD(5, 5)) + SIGNED_FIELD(12, 9);
    return thread->hwcap & HWCAP_ILRCPC && decode_transfer(word, &transfer) &&
           address % transfer.size == 0 && move(thread, transfer, FIELD(0, 5), address);
}

/* ldraa and ldrab. */
static bool load_authenticated(struct arm64_thread *thread, uint32_t word)
{
    uint64_t address = arm64_without_signature(thread, arm64_get_or_sp(thread, FIELD(5, 5)));
    uint64_t offset = 8 * arm64_signed(FIELD(22, 1) << 9 | FIELD(12, 9), 10);
    return thread->state.signature_mask &&
           move_indexed(thread, (struct arm64_transfer){8, true, false, 0}, FIELD(0, 5),
                        FIELD(5, 5), address, offset, FIELD(11, 1) ? PRE_INDEXED : BY_OFFSET);
}

/*
 * A copy or fill is three instructions. Each processor shares out the work and uses the registers
 * between them in its own way, so here the first does it all, and the others cannot start a trace.
 */
static bool move_block(struct arm64_thread *thread, uint32_t word)
{
    unsigned to = FIELD(0, 5), count = FIELD(5, 5), from = FIELD(16, 5);
    bool fills = FIELD(22, 2) == 3, may_overlap = FIELD(26, 1);
    unsigned part = fills ? FIELD(14, 2) : FIELD(22, 2);
    if (!(thread->hwcap2 & HWCAP2_MOPS) || part == 3 || to == count || to == from ||
        count == from || to == ARM64_ZERO || count == ARM64_ZERO ||
        (fills ? may_overlap /* it sets tags too */ : from == ARM64_ZERO))
        return false;
    bool is_done = thread->block_move_goes_on_at == thread->state.pc;
    thread->block_move_goes_on_at = part < 2 ? thread->step->next : 0;
    if (part)
        return is_done;
    uint64_t target = arm64_get(thread, to), source = arm64_get(thread, from);
    uint64_t size = arm64_get(thread, count), ahead = arm64_untagged(target - source);
    bool goes_backward = !fills && ahead && ahead < size;
    uint8_t bytes[MAX_BLOCK_SIZE];
    if (size > sizeof(bytes) || (goes_backward && !may_overlap))
        return false;
    if (fills)
        memset(bytes, (uint8_t)source, size);
    if (!(fills || arm64_load(thread, source, bytes, size)) ||
        !arm64_store(thread, target, bytes, size))
        return false;
    arm64_set(thread, count, 0);
    arm64_set(thread, to, goes_backward ? target : target + size);
    arm64_set(thread, from, goes_backward || fills ? source : source + size);
    thread->state.flags = 0;
    thread->step->cycles = BLOCK_START_CYCLES + (uint32_t)size / BLOCK_BYTES_A_CYCLE;
    return true;
}

bool arm64_load_or_store(struct arm64_thread *thread, uint32_t word)
{
    if (MATCHES(0x3b000000, 0x39000000) || MATCHES(0x3b200000, 0x38000000) ||
        MATCHES(0x3b200c00, 0x38200800))
        return move_single(thread, word);
    if (MATCHES(0x3a000000, 0x28000000))
        return move_pair(thread, word);
    if (MATCHES(0x3b000000, 0x18000000))
        return load_literal(thread, word);
    if (MATCHES(0x3f000000, 0x08000000))
        return arm64_exclusive_or_ordered(thread, word);
    if (MATCHES(0x3f200c00, 0x38200000))
        return arm64_atomic(thread, word);
    if (MATCHES(0xbe000000, 0x0c000000))
        return arm64_simd_structures(thread, word);
    if (MATCHES(0x3f200c00, 0x19000000))
        return move_ordered(thread, word);
    if (MATCHES(0xff200400, 0xf8200400))
        return load_authenticated(thread, word);
    return MATCHES(0xfb200c00, 0x19000400) && move_block(thread, word);
}

#endif
