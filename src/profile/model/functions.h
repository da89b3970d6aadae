/*
 * Names a profile's frames, each once. With these, the profile's stacks are the symbolized tree
 * that every view projects into its own. Not thread-safe.
 */
#pragma once

#include "profile/model/profile.h"

#define TRUNCATED_NAME "[truncated]"

/* A compiled function, or all inlined copies of one in a module. */
struct function {
    struct symbol symbol;
    struct module *module; /* NULL for the truncated root */
    bool is_inlined;
    /* What every view calls it. No other compiled function of the module has this name. */
    const char *name;
    /* For a view that shows no objects: with its object, if another object has the name too. */
    const char *name_alone;
};

struct frame_functions {
    uint32_t function;
    uint32_t first_inlined, inlined_count; /* in `inlined`, outermost first */
    uint32_t source_line;                  /* an id in `source_lines` */
    uint32_t address;                      /* an id in `texts`; only when branches are counted */
};

struct function_options {
    bool inlines, source_lines;
};

struct functions {
    const struct profile *profile;
    VECTOR(struct function) all;           /* by id, from 1 */
    VECTOR(struct frame_functions) frames; /* by frame id */
    u32_vector inlined;
    struct intern_table texts;        /* "function+0xOFFSET", and names that were made here */
    struct intern_table source_lines; /* "file:line", or the symbol's name and offset */
};

enum naming_detail function_detail(struct function_options options);
void functions_load(struct functions *functions, const struct profile *profile,
                    struct function_options options);
void functions_cleanup(struct functions *functions);

static inline const struct function *frame_function(const struct functions *functions,
                                                    uint32_t frame)
{
    return &functions->all.items[functions->frames.items[frame].function];
}

/* The id of a frame's compiled function or, from a depth of 1 on, of those inlined into it. */
static inline uint32_t function_at_depth(const struct functions *functions, uint32_t frame,
                                         uint32_t depth)
{
    const struct frame_functions *own = &functions->frames.items[frame];
    return depth ? functions->inlined.items[own->first_inlined + depth - 1] : own->function;
}

static inline const char *function_object(const struct function *function)
{
    return function->module ? function->module->name : "";
}

/* The `srcline` of a location, with the base name of its file. To be freed. */
char *source_line_text(struct location location, const struct symbol *symbol);
