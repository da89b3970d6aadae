/*
 * Tells inlined functions of one name apart. They have no symbols, and finding all of them would
 * mean reading all debug data, so only those that were added count as namesakes.
 */
#pragma once

#include "base/format/paths.h"
#include "symbolize/naming.h"

struct inlined_function {
    struct module *module;
    const char *plain_name, *symbol;
    uint32_t file, line; /* where it is declared; 0 if not known */
    uint32_t family;     /* the same for one module and plain name */
    const char *name;    /* set by inlined_names_settle; entries of one function get the same */
};

/* Zero-initialised is empty. */
struct inlined_names {
    VECTOR(struct inlined_function) all;
    struct intern_table keys, families;
    struct map overloaded_families;
    struct path_set files;
};

/* Returns an index in `all`. */
uint32_t inlined_names_add(struct inlined_names *names, struct module *module,
                           const struct source_frame *frame);
/* So that the inlined copies of a compiled overload get its name. */
void inlined_names_add_compiled(struct inlined_names *names, const struct symbol *symbol);
/* Keeps the names that it makes in `texts`. */
void inlined_names_settle(struct inlined_names *names, struct intern_table *texts);
void inlined_names_cleanup(struct inlined_names *names);
