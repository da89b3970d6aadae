/* What an instruction does to registers and memory, as far as following a pointer or a
 * stack frame needs. */
#pragma once

#include "object/disasm/decoded.h"

/* General registers have DWARF's numbers, which are below this. */
enum { NO_REGISTER = 32 };

enum effect_kind {
    EFFECT_OTHER,
    EFFECT_FILLER, /* of the kind that pads code */
    EFFECT_COPY,   /* target = source + addend */
    EFFECT_SHADOW, /* target = source >> 3, as KASAN finds an address's shadow byte */
    EFFECT_PAGE,   /* target = the instruction's own 4 KiB page + addend */
    EFFECT_LOAD,   /* of a whole word into `target`, and the next into `second` */
    EFFECT_STORE,  /* of the whole of `target`, and then `second` */
    EFFECT_PUSH,   /* of `target`, or of something that is no register */
    EFFECT_POP,    /* likewise */
    EFFECT_LEAVE,  /* x86's: the stack pointer becomes the frame register, which is then popped */
    EFFECT_TRAP,   /* execution does not go on after it */
};

struct memory_operand {
    uint8_t base, index;
    uint8_t size; /* 0 if the instruction has no such operand */
    bool is_write;
    uint64_t displacement; /* two's complement; without registers, the address */
    int16_t writeback;     /* what the instruction adds to `base` */
};

struct effect {
    enum effect_kind kind;
    enum instruction_flow flow;
    uint8_t size;   /* 0 for bytes that are no instruction */
    bool is_direct; /* a jump or call that has its destination in it */
    uint64_t destination;
    uint32_t written; /* a bit for each register */
    /* What arithmetic computes from. For arm64, only the simplest kinds are told. */
    uint32_t read;
    bool has_immediate;
    uint64_t immediate;
    uint8_t target, second, source;
    uint64_t addend;
    struct memory_operand memory;
};

static inline uint32_t register_bit(unsigned number)
{
    return number < NO_REGISTER ? UINT32_C(1) << number : 0;
}

static inline struct effect effect_blank(void)
{
    return (struct effect){.target = NO_REGISTER,
                           .second = NO_REGISTER,
                           .source = NO_REGISTER,
                           .memory = {.base = NO_REGISTER, .index = NO_REGISTER}};
}

/* Needs no library. */
struct effect arm64_effect(uint32_t word, uint64_t address);
