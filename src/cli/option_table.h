/* The options of an argp parser and all its children, as one list. */
#pragma once

#include "base/vector.h"

#include <argp.h>
#include <stdbool.h>

struct listed_option {
    const char *name;  /* NULL if it has only a letter */
    char letter;       /* or 0 */
    const char *value; /* such as "FILE"; NULL if it takes none */
    const char *doc, *heading;
    argp_parser_t parser; /* that takes it, by this key */
    int key;
    bool is_value_optional, is_hidden;
    bool is_alias; /* of the option before it */
};

typedef VECTOR(struct listed_option) option_table;

void option_table_fill(option_table *options, const struct argp *parser);
