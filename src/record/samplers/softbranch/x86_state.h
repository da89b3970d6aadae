/* The registers of an emulated x86-64 thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One numbering for all that an instruction can depend on. General registers come first. */
enum { X86_RCX = 1, X86_RSP = 4, X86_RBP, X86_RSI, X86_RDI };
enum { X86_FIRST_VECTOR = 16, X86_FIRST_MASK = 48, X86_FLAGS = 56, X86_X87, X86_NO_REGISTER };
#define X86_BIT(number) (UINT64_C(1) << (number))

enum { X86_ARITHMETIC_FLAGS = 0x8d5, X86_DIRECTION_FLAG = 0x400, X86_WIDEST_OPERAND = 64 };

struct x86_state {
    _Alignas(64) uint8_t operand[X86_WIDEST_OPERAND]; /* stands in for memory */
    uint8_t vectors[32][64];
    uint8_t x87[512]; /* as FXSAVE lays it out */
    uint64_t general[16], masks[8], flags;
    uint32_t mxcsr, own_mxcsr;
    volatile bool has_faulted;
};
