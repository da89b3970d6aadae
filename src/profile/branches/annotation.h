/* One function's samples, by instruction. */
#pragma once

#include "object/disasm/instruction.h"
#include "profile/model/functions.h"

/* Samples taken at a place, and samples taken in what was called from it. */
struct cost {
    struct weight self, calls;
};

static inline void cost_add(struct cost *sum, struct cost more)
{
    weight_add(&sum->self, more.self);
    weight_add(&sum->calls, more.calls);
}

struct annotated_instruction {
    uint64_t offset;  /* in the module */
    uint64_t address; /* as objdump shows it; without the file, the offset */
    uint8_t size;
    const char *text;        /* NULL if the code is not at hand */
    const char *target_name; /* NULL if not known */
    uint64_t target;
    bool has_target, jumps_within, is_jump_target, is_conditional;
    uint64_t runs, taken; /* of a conditional jump, as far as branch stacks saw it */
    struct cost cost;
    uint32_t first_frame, frame_count; /* in `frames`, innermost first */
};

struct annotation {
    const struct function *function;
    struct object *object; /* NULL if there is no file */
    struct cost cost;
    VECTOR(struct annotated_instruction) instructions; /* by offset */
    source_frames frames;
    string_vector notes;
    struct arena text;
};

/* `function` is the id of a compiled function, not of an inlined one. */
void annotation_build(struct annotation *annotation, const struct functions *functions,
                      uint32_t event, uint32_t function, enum instruction_syntax syntax);
void annotation_cleanup(struct annotation *annotation);
/* The instruction that covers an offset; NULL if none does. */
struct annotated_instruction *annotation_find(const struct annotation *annotation, uint64_t offset);
