/* Names what an object's instructions jump to, call or load. */
#pragma once

#include "base/map.h"
#include "object/disasm/instruction.h"
#include "object/object.h"

struct relocated {
    const char *symbol; /* "" if the addend alone is the address */
    uint64_t addend;
};

struct code_targets {
    struct object *object;
    struct map numbers; /* by the address that a relocation fills in */
    VECTOR(struct relocated) relocations;
};

void code_targets_load(struct code_targets *targets, struct object *object);
void code_targets_cleanup(struct code_targets *targets);

/*
 * "function" or "function+0x1c", to be freed; NULL if not known. Clears the instruction's target
 * where the file holds only a placeholder, as a kernel module does.
 */
char *code_targets_name(const struct code_targets *targets, struct instruction *instruction);
