/* Works out from instructions where a caller's registers are, for code that has no CFI. */
#pragma once

#include "object/disasm/code_path.h"
#include "object/disasm/code_source.h"

enum { MAX_RECIPE_REGISTERS = 11 };

/* The caller's registers, as formulas of the frame's own. */
struct frame_recipe {
    struct formula pc, stack_pointer;
    /* False if the path may be none that runs, such as one past a call that never returns. */
    bool is_sure;
    bool passes_call; /* then even a sure path is wrong at about one address in 2,000 */
    /* Set where the recipe's path also tells how far the frame register is above the stack's top.
     */
    bool has_frame_size;
    int32_t frame_size;
    uint8_t count;
    struct {
        uint8_t number;
        struct formula value;
    } kept[MAX_RECIPE_REGISTERS]; /* those that a call preserves */
};

enum recipe_kind {
    RECIPE_TO_RETURN, /* along a path from the address to a return */
    /* Along a path from the function's entry to the address. */
    RECIPE_BY_FRAME_REGISTER,
    RECIPE_BY_STACK_POINTER,
    RECIPE_KINDS,
};

/* `address` is the next instruction to run: for a caller, the return address. */
bool frame_recipe_derive(const struct code_source *code, uint64_t address, bool is_caller,
                         enum recipe_kind kind, struct frame_recipe *recipe);
/* Whether every path from an address ends in a trap, or in a call that does not come back. */
bool code_is_dead_end(const struct code_source *code, uint64_t address);
