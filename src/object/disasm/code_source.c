#include "object/disasm/code_source.h"

#include "base/map.h"
#include "base/vector.h"

#include <elf.h>

enum { MAX_REACH_STEPS = 10000, MAX_X86_CALL = 7, X86_CALL = 0xe8, X86_TRAP = 0xcc };

struct effect code_effect_at(const struct code_source *code, uint64_t address)
{
    struct bytes bytes = code->bytes_at(code->context, address);
    struct cursor word = cursor_over(bytes, false);
    struct effect effect = effect_blank();
    if (code->machine == EM_AARCH64 && bytes.size >= 4)
        effect = arm64_effect(cursor_u32(&word), address);
    else if (code->machine != EM_AARCH64 && code->decoder && bytes.size && *bytes.data != X86_TRAP)
        effect = decoder_effect(code->decoder, bytes, address);
    effect.kind = effect.size ? effect.kind : EFFECT_TRAP;
    return effect;
}

bool code_has(const struct code_source *code, uint64_t address, const void *bytes, size_t size)
{
    struct bytes there = code->bytes_at(code->context, address);
    return there.size >= size && memcmp(there.data, bytes, size) == 0;
}

/* The length of `call *OPERAND` without prefixes, from the two bytes after its opcode. */
static int x86_indirect_call_length(uint8_t operand, uint8_t index)
{
    unsigned mode = operand >> 6, base = operand & 7;
    if (mode == 3)
        return 2;
    bool has_index = base == 4;
    bool is_absolute = !mode && (has_index ? index & 7 : base) == 5;
    return 2 + has_index + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

static struct call_site x86_call_before(const struct code_source *code, uint64_t return_address)
{
    /* A call may be the first instruction of all the code. */
    int known = MAX_X86_CALL;
    struct bytes before = code->bytes_at(code->context, return_address - known);
    while (known > 2 && before.size < (size_t)known)
        before = code->bytes_at(code->context, return_address - --known);
    struct call_site call = {0};
    if (before.size < (size_t)known)
        return call;
    const uint8_t *end = before.data + known;
    if (known >= 5 && end[-5] == X86_CALL) {
        struct cursor operand = {end - 4, end, false, false};
        call.is_direct = true;
        call.destination = return_address + (uint64_t)(int32_t)cursor_u32(&operand);
    }
    for (int length = 2; length <= known; length++)
        call.is_indirect |=
            end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10 &&
            x86_indirect_call_length(end[1 - length], length > 2 ? end[2 - length] : 0) == length;
    return call;
}

struct call_site code_call_before(const struct code_source *code, uint64_t return_address)
{
    if (code->machine != EM_AARCH64)
        return x86_call_before(code, return_address);
    struct effect effect = code_effect_at(code, return_address - 4);
    bool is_call = effect.flow == FLOW_CALL && return_address % 4 == 0;
    return (struct call_site){is_call && effect.is_direct, is_call && !effect.is_direct,
                              effect.destination};
}

enum reach code_reaches(const struct code_source *code, uint64_t from, uint64_t to)
{
    uint64_t function = to ? code_function_at(code, to) : 0;
    OWNED(map) struct map seen = {0};
    OWNED(vector) u64_vector pending = {0};
    enum reach reach = REACH_NEVER;
    vector_push(&pending, from);
    while (pending.count) {
        uint64_t at = pending.items[--pending.count];
        if (function && code_function_at(code, at) == function)
            return REACH_PROVEN;
        for (uint32_t *mark; !*(mark = map_slot(&seen, at));) {
            *mark = true;
            struct effect effect = code_effect_at(code, at);
            if (to && to - at < MAX(effect.size, 1))
                return REACH_PROVEN;
            if (seen.count > MAX_REACH_STEPS)
                return REACH_POSSIBLE;
            bool jumps = effect.flow == FLOW_JUMP || effect.flow == FLOW_CONDITIONAL_JUMP;
            if (jumps && effect.is_direct)
                vector_push(&pending, effect.destination);
            /* A retpoline jumps by returning to an address that it has written on the stack. */
            if ((jumps && !effect.is_direct) || (effect.flow == FLOW_CALL && effect.is_direct &&
                                                 effect.destination - at < 32 && at - from < 32))
                reach = REACH_POSSIBLE;
            if (effect.kind == EFFECT_TRAP || effect.flow == FLOW_JUMP ||
                effect.flow == FLOW_RETURN)
                break;
            at += effect.size;
        }
    }
    return reach;
}
