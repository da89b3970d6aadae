/* Parsing a command's arguments with argp, and what to say about mistakes in them. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <argp.h>

#define VERSION_LINE "sonde " SONDE_VERSION

/*
 * Exits after --help or a mistake. Options end at the first other word if the parser takes it.
 * A command calls this before it does anything else, and its handlers change nothing outside.
 */
void parse_arguments(const struct argp *parser, int argc, char **argv, void *options);
/* The same for several parsers, each with its own input. The first describes the command. */
void parse_arguments_in_parts(const struct argp_child *parts, void *const *inputs, int argc,
                              char **argv);

/* For option handlers. argp itself has no stream to write a mistake to. */
#define argp_error usage_fail

__attribute__((noreturn))
PRINTF_LIKE(2) void usage_fail(const struct argp_state *state, const char *format, ...);
/* Exits with the error's message, unless it is NULL. */
void usage_check(const struct argp_state *state, struct error *error);
uint64_t usage_number(const struct argp_state *state, const char *option, const char *text,
                      uint64_t least, uint64_t most);
double usage_percent(const struct argp_state *state, const char *option, const char *text);
/* The place of `text` among `choices`, which spaces separate. */
size_t usage_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *choices);

/* Lets the manual and completion, which need a command's parser, cut the command short. */
extern struct parse_hooks {
    void (*on_parser)(const struct argp *parser); /* called instead of parsing */
    bool only_parses;
} parse_hooks;
