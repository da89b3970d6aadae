/* Where a function keeps its pointers to structs, and when. */
#pragma once

#include "object/types/dwarf_types.h"

/* Stands for the canonical frame address, which CFI gives as a register plus an offset. */
enum { FRAME_ADDRESS = 255 };

/* The value is a register plus the offset or, in memory, is stored there. */
struct value_place {
    uint8_t base;
    bool is_in_memory;
    uint64_t offset;
};

struct pointer_variable {
    struct dwarf_entry variable, target;
    uint64_t start, end; /* the code in which the place holds */
    struct value_place place;
    unsigned nearness; /* how deep its scope is, if that holds the address of interest; or 0 */
};

/* An inlined call that returns a pointer to a struct, as the kernel's casts do. */
struct inlined_cast {
    struct dwarf_entry target;
    uint32_t line;
};

struct function_pointers {
    VECTOR(struct pointer_variable) variables;
    VECTOR(struct inlined_cast) casts;
};

/* Fills a zeroed result. Values that DWARF has to compute are left out. */
void function_pointers_read(struct function_pointers *pointers, struct dwarf_entry function,
                            uint64_t address);
void function_pointers_cleanup(struct function_pointers *pointers);
