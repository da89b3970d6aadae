/* An x86-64 instruction as the emulator needs it. It holds wherever the same bytes lie. */
#pragma once

#include "record/samplers/softbranch/x86_stub.h"

enum x86_action {
    X86_UNFOLLOWED,
    X86_NOTHING,
    X86_COMPUTE,  /* by its stub */
    X86_TEST_BIT, /* in memory, by its stub; the position is in the named register */
    X86_LOAD_ADDRESS,
    X86_PUSH,
    X86_POP,
    X86_LEAVE,
    X86_COPY_STRING,
    X86_FILL_STRING,
    X86_CLEAR_VECTORS, /* from byte `number` on */
    X86_JUMP,
    X86_JUMP_IF,
    X86_CALL,
    X86_RETURN,
};

/* The processor's sixteen conditions on flags come first. */
enum { X86_IF_RCX_IS_ZERO = 16, X86_IF_RCX_COUNTS_ON };
enum x86_source { X86_IN_NUMBER, X86_IN_REGISTER, X86_IN_MEMORY, X86_IN_DISTANCE };
enum x86_base { X86_FROM_ZERO, X86_FROM_NEXT, X86_FROM_FS, X86_FROM_GS };

struct x86_operation {
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH], size;
    uint32_t successors[2]; /* the emulator's: what followed it, without a jump and with one */
    const void *stub;
    uint64_t inputs, outputs;
    int64_t number, displacement;
    uint8_t action, condition, cycles;
    uint8_t source, named; /* where the first operand is, and its register */
    uint8_t origin, base, index, scale, memory_size;
    bool loads, stores, has_short_address, has_short_result, repeats, may_lock;
};

/* Sets all but the bytes. */
void x86_operation_make(struct x86_stubs *stubs, const struct x86_decoded *decoded,
                        struct x86_operation *operation);
