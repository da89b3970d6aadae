/* The source lines of an annotated function, checked against its binary. */
#pragma once

#include "profile/branches/annotation.h"
#include "profile/input/sources.h"

struct source_lines {
    const char *path;
    struct source_file file;
    u32_vector starts;
};

/* Starts with the first two fields. It adds missing and stale files to the annotation's notes. */
struct source_text {
    struct annotation *annotation;
    const struct recording *recording; /* NULL for a live profile */
    VECTOR(struct source_lines) files;
};

/* Printable, with tabs expanded, and valid as long as the annotation. NULL if not at hand. */
const char *source_text_line(struct source_text *sources, const char *path, uint32_t line);
void source_text_cleanup(struct source_text *sources);

/* Why a file may not be the one that the module was built from, to be freed; NULL if nothing says
 * so. */
char *source_warning(struct module *module, const char *path, const struct source_file *file);
