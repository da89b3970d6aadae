/* Names a profile's frames, each once. Not thread-safe. */
#pragma once

#include "profile/model/profile.h"

#define TRUNCATED_NAME "[truncated]"

/* A compiled function, or all inlined copies of one in a module. */
struct label {
    struct place place;
    struct module *module; /* NULL for the truncated root */
    bool is_inlined;
    /* What every view calls it. No other compiled function of the module has this name. */
    const char *name;
    /* For a view that shows no objects: with its object, if another object has the name too. */
    const char *name_alone;
};

struct frame_labels {
    uint32_t function;
    uint32_t first_inlined, inlined_count; /* in `inlined`, outermost first */
    uint32_t source_line;                  /* an id in `source_lines` */
    uint32_t address;                      /* an id in `texts`; only when branches are counted */
};

struct label_options {
    bool inlines, source_lines;
};

struct labels {
    const struct profile *profile;
    VECTOR(struct label) all;           /* by id, from 1 */
    VECTOR(struct frame_labels) frames; /* by frame id */
    u32_vector inlined;
    struct intern_table texts;        /* "function+0xOFFSET", and names that were made here */
    struct intern_table source_lines; /* "file:line", or the place's name and offset */
};

void labels_load(struct labels *labels, const struct profile *profile,
                 struct label_options options);
void labels_cleanup(struct labels *labels);

static inline const struct label *frame_function(const struct labels *labels, uint32_t frame)
{
    return &labels->all.items[labels->frames.items[frame].function];
}

static inline const char *label_object(const struct label *label)
{
    return label->module ? label->module->name : "";
}

/* The `srcline` of a location, with the base name of its file. To be freed. */
char *source_line_text(struct location location, const struct place *place);
