/* What an architecture provides to instruction.c. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "object/disasm/decoded.h"
#include "object/disasm/effect.h"

#include <dlfcn.h>

#define LOADED_FUNCTION(library, name) ((__typeof__(name) *)dlsym((library), #name))

struct instruction_set {
    const char *library, *package;
    uint8_t smallest_size;
    /* NULL if the library cannot decode for this machine. */
    void *(*open)(void *library, uint16_t machine, enum instruction_syntax syntax);
    /* The instruction comes zeroed, with its address set. */
    bool (*read)(void *state, struct bytes code, struct instruction *instruction);
    void (*close)(void *state);
    bool (*effect)(void *state, struct bytes code, uint64_t address, struct effect *effect);
};

/* The library is never unloaded. */
struct error *instruction_set_load(const struct instruction_set *set, void **library);

extern const struct instruction_set x86_instructions, arm64_instructions;
