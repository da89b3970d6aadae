/* Follows a register back through a function until the debug data says what it points to. */
#pragma once

#include "object/object.h"
#include "object/types/dwarf_locations.h"
#include "object/types/function_code.h"

struct traced_function {
    struct object *object;
    struct dwarf_entry entry;
    function_code code;
    struct function_pointers pointers;
    struct arena *arena; /* for the names */
};

/* The address is `offset` bytes from where a pointer to `target` points. */
struct pointer_origin {
    struct dwarf_entry target;
    uint64_t offset;
    const char *name; /* "qp", "qp->pd", "to_dev()" */
    unsigned nearness;
};

struct pointer_trace {
    VECTOR(struct pointer_origin) origins;
    bool is_partial; /* on some way to the instruction, nothing is known of the register */
};

/* A register as it is before a step, plus a constant. */
struct traced_value {
    const struct code_step *step;
    struct value_place place;
    uint64_t addend;
    bool is_shadow; /* the address of interest was shifted to get it */
};

/* Adds to a zeroed trace. The caller frees its origins. */
void pointer_trace_follow(const struct traced_function *function, struct traced_value value,
                          struct pointer_trace *trace);
