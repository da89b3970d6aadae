/* The words that an option or an operand takes, declared beside its options for completion. */
#pragma once

#include "base/vector.h"

#include <argp.h>

struct option_values {
    int key; /* the option's; ARGP_KEY_ARG for an operand */
    /* For an operand, a pattern for those before it, with spaces between: "" or "log *". */
    const char *after;
    const char *words;                  /* with spaces between, as usage_choice takes them */
    void (*list)(string_vector *names); /* instead: appends copies of them */
};

struct declared_values {
    argp_parser_t parser;
    const struct option_values *values; /* up to an empty one; the first that fits counts */
};

/* Once in a file, after the function that parses its options. */
#define DECLARE_VALUES(parser, ...)                                                             \
    static const struct declared_values own_values = {                                          \
        parser, (const struct option_values[]){__VA_ARGS__, {0}}};                              \
    __attribute__((                                                                             \
        used,                                                                                   \
        section("sonde_values"))) static const struct declared_values *const own_values_entry = \
        &own_values

/* Appends copies of the words that are declared for that parser's key; maybe none. */
void option_values_list(argp_parser_t parser, int key, const char *operands, string_vector *names);
