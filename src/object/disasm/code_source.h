/* Machine code to be followed instruction by instruction: a file's, or a live JIT's. */
#pragma once

#include "object/disasm/instruction.h"

struct code_source {
    uint16_t machine;        /* EM_X86_64, EM_386 or EM_AARCH64 */
    struct decoder *decoder; /* for x86; without one, nothing decodes */
    void *context;
    /* The code from an address on. It has a whole instruction, unless the code ends before. */
    struct bytes (*bytes_at)(void *context, uint64_t address);
    /* May be NULL. The start of the function that holds an address; 0 if that is not known. */
    uint64_t (*function_at)(void *context, uint64_t address);
};

/* An EFFECT_TRAP where there is no instruction. */
struct effect code_effect_at(const struct code_source *code, uint64_t address);

static inline uint64_t code_function_at(const struct code_source *code, uint64_t address)
{
    return code->function_at ? code->function_at(code->context, address) : 0;
}

/* Whether the bytes are at that address. */
bool code_has(const struct code_source *code, uint64_t address, const void *bytes, size_t size);

struct call_site {
    bool is_direct, is_indirect; /* both can hold, since x86 cannot be decoded backwards */
    uint64_t destination;
};

/* The call, if any, that ends at an address. Needs no decoder. */
struct call_site code_call_before(const struct code_source *code, uint64_t return_address);

static inline bool code_follows_call(const struct code_source *code, uint64_t return_address)
{
    struct call_site call = code_call_before(code, return_address);
    return call.is_direct || call.is_indirect;
}

enum reach { REACH_NEVER, REACH_POSSIBLE, REACH_PROVEN };

/*
 * Whether execution gets from one address to another by jumps alone, as it does in tail calls.
 * With 0 for `to`, which stands for other code than this, only an indirect jump can.
 */
enum reach code_reaches(const struct code_source *code, uint64_t from, uint64_t to);
