/* An object's functions by name, as stored or demangled. Starts with its first field. */
#pragma once

#include "base/intern.h"
#include "object/object.h"

struct indexed_function {
    const struct symbol_entry *symbol;
    uint32_t next_namesake;
};

struct function_index {
    struct object *object;
    struct intern_table names;
    u32_vector firsts; /* by the id of a name; positions from 1 */
    VECTOR(struct indexed_function) functions;
    bool has_stored_names, has_demangled_names;
};

typedef VECTOR(const struct symbol_entry *) symbol_list;

/* Appends one symbol for each address at which a function has the name. */
void function_index_find(struct function_index *index, const char *name, symbol_list *found);
void function_index_cleanup(struct function_index *index);
