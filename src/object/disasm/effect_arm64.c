/*
 * From the encoding itself: Capstone 4 is wrong about which registers some instructions write, and
 * does not know the branches that authenticate pointers.
 */
#include "object/disasm/effect.h"

#include "base/alloc.h"

enum { STACK_OR_ZERO = 31, WORD_SCALE = 3, INSTRUCTION_SIZE = 4 };
enum { POST_INDEXED = 1, PRE_INDEXED = 3 };

static uint32_t field(uint32_t word, unsigned lowest, unsigned bits)
{
    return word >> lowest & ((1U << bits) - 1);
}

static uint64_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (field(word, lowest, bits) ^ sign) - sign;
}

/* Where the last number stands for zero, not the stack pointer. */
static uint8_t data_register(uint32_t word, unsigned lowest)
{
    return field(word, lowest, 5) == STACK_OR_ZERO ? NO_REGISTER : field(word, lowest, 5);
}

static void transfer(uint32_t word, unsigned scale, bool is_load, struct effect *effect)
{
    effect->memory.base = field(word, 5, 5);
    effect->memory.size = 1U << scale;
    effect->memory.is_write = !is_load;
    bool is_vector = field(word, 26, 1);
    if (is_vector)
        return;
    effect->target = data_register(word, 0);
    if (is_load)
        effect->written |= register_bit(effect->target) | register_bit(effect->second);
    if (scale == WORD_SCALE)
        effect->kind = is_load ? EFFECT_LOAD : EFFECT_STORE;
}

static void displace(uint64_t displacement, unsigned mode, struct effect *effect)
{
    effect->memory.displacement = mode == POST_INDEXED ? 0 : displacement;
    if (mode == POST_INDEXED || mode == PRE_INDEXED) {
        effect->written |= register_bit(effect->memory.base);
        effect->memory.writeback = (int16_t)displacement;
    }
}

static void single_transfer(uint32_t word, struct effect *effect)
{
    unsigned operation = field(word, 22, 2), mode = field(word, 10, 2);
    bool is_vector = field(word, 26, 1);
    unsigned scale = is_vector && (operation & 2) ? 4 : field(word, 30, 2);
    transfer(word, scale, is_vector ? operation & 1 : operation, effect);
    if (field(word, 24, 1)) {
        effect->memory.displacement = field(word, 10, 12) << scale;
    } else if (!field(word, 21, 1)) {
        displace(signed_field(word, 12, 9), mode, effect);
    } else if (mode == 2) {
        effect->memory.index = data_register(word, 16);
    } else { /* atomic */
        effect->kind = EFFECT_OTHER;
        effect->written |= register_bit(effect->target);
        effect->memory.is_write = true;
    }
}

static void load_or_store(uint32_t word, struct effect *effect)
{
    if ((word & 0x3a000000) == 0x38000000) {
        single_transfer(word, effect);
    } else if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
        bool is_vector = field(word, 26, 1);
        unsigned scale = 2 + (is_vector ? field(word, 30, 2) : field(word, 31, 1));
        effect->second = is_vector ? NO_REGISTER : data_register(word, 10);
        transfer(word, scale, field(word, 22, 1), effect);
        displace(signed_field(word, 15, 7) << scale, field(word, 23, 2), effect);
    } else if ((word & 0x3f000000) == 0x08000000) { /* exclusive, ordered, compare and swap */
        transfer(word, field(word, 30, 2), field(word, 22, 1), effect);
        effect->written |=
            register_bit(data_register(word, 16)) | register_bit(data_register(word, 10));
        if (field(word, 21, 1))
            effect->kind = EFFECT_OTHER;
    } else {
        effect->written = register_bit(data_register(word, 0)) | register_bit(field(word, 5, 5));
    }
}

static void assign(enum effect_kind kind, uint8_t target, uint8_t source, struct effect *effect)
{
    effect->kind = source == NO_REGISTER ? EFFECT_OTHER : kind;
    effect->target = target;
    effect->source = source;
    effect->written = register_bit(target);
}

static void find_flow(uint32_t word, uint64_t address, struct effect *effect)
{
    static const struct {
        uint32_t mask, value;
        enum instruction_flow flow;
        uint8_t offset_at, offset_bits;
    } branches[] = {
        {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},             /* b */
        {0xfc000000, 0x94000000, FLOW_CALL, 0, 26},             /* bl */
        {0xff000000, 0x54000000, FLOW_CONDITIONAL_JUMP, 5, 19}, /* b.cond */
        {0x7e000000, 0x34000000, FLOW_CONDITIONAL_JUMP, 5, 19}, /* cbz, cbnz */
        {0x7e000000, 0x36000000, FLOW_CONDITIONAL_JUMP, 5, 14}, /* tbz, tbnz */
        {0xfeff0000, 0xd61f0000, FLOW_JUMP, 0, 0},              /* br */
        {0xfeff0000, 0xd63f0000, FLOW_CALL, 0, 0},              /* blr */
        {0xffff0000, 0xd65f0000, FLOW_RETURN, 0, 0},
        {0xffe0001f, 0xd4000001, FLOW_SYSTEM_CALL, 0, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(branches); i++) {
        if ((word & branches[i].mask) != branches[i].value)
            continue;
        effect->flow = branches[i].flow;
        effect->is_direct = branches[i].offset_bits;
        if (effect->is_direct)
            effect->destination =
                address + INSTRUCTION_SIZE *
                              signed_field(word, branches[i].offset_at, branches[i].offset_bits);
    }
}

/* Other instructions that take the last register number for the stack pointer. */
static bool may_write_stack_pointer(uint32_t word)
{
    bool adds_register = (word & 0x3fe00000) == 0x0b200000;
    bool masks = (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3;
    bool adds_vector_length = (word & 0xffa0f000) == 0x04205000;
    return adds_register || masks || adds_vector_length;
}

static void find_data_effect(uint32_t word, struct effect *effect)
{
    uint8_t target = data_register(word, 0);
    bool is_branch_or_system = (word & 0x1c000000) == 0x14000000;
    if ((word & 0x0a000000) == 0x08000000) {
        load_or_store(word, effect);
    } else if ((word & 0x9f800000) == 0x91000000) { /* add or sub, of a constant */
        uint64_t constant = field(word, 10, 12) << 12 * field(word, 22, 1);
        bool sets_flags = field(word, 29, 1);
        assign(EFFECT_COPY, sets_flags ? target : field(word, 0, 5), field(word, 5, 5), effect);
        effect->addend = field(word, 30, 1) ? -constant : constant;
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        assign(EFFECT_COPY, target, data_register(word, 16), effect);
    } else if ((word & 0xfffffc00) == 0xd343fc00) { /* lsr #3 */
        assign(EFFECT_SHADOW, target, data_register(word, 5), effect);
    } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        assign(EFFECT_PAGE, target, target, effect);
        effect->addend = (signed_field(word, 5, 19) << 2 | field(word, 29, 2)) << 12;
    } else if (word == 0xd503201f) { /* nop */
        effect->kind = EFFECT_FILLER;
    } else if ((word & 0xffe0001f) == 0xd4200000 || !(word >> 16)) { /* brk, udf */
        effect->kind = EFFECT_TRAP;
    } else if (may_write_stack_pointer(word)) {
        effect->written = register_bit(field(word, 0, 5));
    } else if (!is_branch_or_system || (word & 0xfff00000) == 0xd5300000 /* mrs */) {
        effect->written = register_bit(target);
    }
}

static void find_inputs(uint32_t word, struct effect *effect)
{
    if ((word & 0x7fe00000) == 0x52800000) { /* movz */
        effect->has_immediate = true;
        effect->immediate = field(word, 5, 16);
    } else if ((word & 0x1fc00000) == 0x11000000) { /* add or sub, of a constant */
        effect->has_immediate = true;
        effect->immediate = field(word, 10, 12);
        effect->read = register_bit(field(word, 5, 5));
    } else if ((word & 0x0e000000) == 0x0a000000) { /* of two registers, as mov and csel are */
        effect->read = register_bit(data_register(word, 5)) | register_bit(data_register(word, 16));
    }
}

struct effect arm64_effect(uint32_t word, uint64_t address)
{
    struct effect effect = effect_blank();
    effect.size = INSTRUCTION_SIZE;
    find_flow(word, address, &effect);
    find_data_effect(word, &effect);
    find_inputs(word, &effect);
    return effect;
}
