/* Which member of which struct an instruction touches, by its operand and by DWARF. */
#pragma once

#include "base/arena.h"
#include "object/disasm/instruction.h"
#include "object/elf/kernel_symbols.h"
#include "object/object.h"

struct access_site {
    uint64_t address; /* within the instruction */
    bool is_check;    /* it calls KASAN, or a function such as memcpy, with the address */
    bool is_write;    /* for a check */
    uint64_t size;    /* for a check; 0 if not known */
};

/* A pointer from which the address was worked out. */
struct access_pointer {
    const char *name;   /* "qp->pd"; NULL if it has none */
    const char *target; /* "struct ib_pd" */
    uint64_t target_size;
    uint64_t offset; /* of the address from the pointer, in two's complement */
};

struct access_reading {
    struct access_pointer pointer;
    const char *type; /* the pointer's target or, after a cast, a struct that embeds it */
    const char *path, *name;
    uint64_t offset, type_size;
    bool is_cast;
    bool is_cast_here; /* a function that returns a pointer to `type` is inlined on this line */
    bool is_whole;     /* the access fits the member */
};

struct member_access {
    VECTOR(struct access_reading) readings; /* all that the debug data allows, nearest first */
    struct access_pointer outrun;           /* a pointer whose target does not hold the address */
    struct memory_operand operand;
    bool is_partial;      /* on some way to the instruction, the pointer is not known */
    bool is_shadow_check; /* the instruction reads KASAN's shadow of the address */
};

/* Fills a zeroed result. The caller frees its readings. For objects that no other thread uses. */
void member_access_find(struct object *object, const struct kernel_symbols *symbols,
                        struct decoder *decoder, struct access_site site, struct arena *arena,
                        struct member_access *access);

/* The type of the one local variable of this name in the function at an address; or NULL. */
const char *local_variable_type(struct object *object, uint64_t address, const char *name,
                                uint64_t size, struct arena *arena);
