/* The registers and stack slots along one path through machine code, as formulas. */
#pragma once

#include "object/disasm/effect.h"

enum { MAX_FORMULA_LOADS = 2, MAX_PATH_SLOTS = 32 };

/* A register plus the first offset; then for each load, the word there plus the next offset. */
struct formula {
    uint8_t base; /* NO_REGISTER if the value is not known */
    uint8_t loads;
    int32_t offsets[MAX_FORMULA_LOADS + 1];
};

#define UNKNOWN_FORMULA ((struct formula){.base = NO_REGISTER})

static inline bool formula_is_known(struct formula value)
{
    return value.base != NO_REGISTER;
}

bool formula_equal(struct formula a, struct formula b);
struct formula formula_plus(struct formula value, int64_t addend);
struct formula formula_load(struct formula address);

/* Registers have DWARF's numbers. */
struct calling_convention {
    uint8_t word_size, stack_register, frame_register;
    uint8_t link_register; /* NO_REGISTER if calls push their return address */
    uint32_t preserved;    /* by a call, besides the stack pointer */
};

/* `machine` is EM_X86_64, EM_386 or EM_AARCH64. */
const struct calling_convention *calling_convention_of(uint16_t machine);

/* Formulas are of the registers at the path's start. */
struct code_path {
    const struct calling_convention *convention;
    uint64_t address; /* of the next instruction */
    struct formula registers[NO_REGISTER];
    struct {
        struct formula address, value;
    } slots[MAX_PATH_SLOTS];
    uint8_t slot_count;
    uint32_t calls;
    bool has_gone_far, has_called_far; /* as into the part where a compiler gathers cold code */
    uint64_t call_depths; /* a bit for each depth of the stack at which it has made a call */
};

void code_path_start(struct code_path *path, uint16_t machine, uint64_t address);
/* Forgets the registers that a call may change. */
void code_path_call(struct code_path *path);
/* Runs an instruction, and moves on to the one after it. A call is taken to come back. */
void code_path_run(struct code_path *path, const struct effect *effect);
/* Whether the stack is as deep as it was at one of the path's calls. May err towards yes. */
bool code_path_is_at_call_depth(const struct code_path *path);
/* The word at an address, as the path has left it. */
struct formula code_path_load(const struct code_path *path, struct formula address);

static inline struct formula code_path_stack(const struct code_path *path)
{
    return path->registers[path->convention->stack_register];
}
