/* What the commands share: registration, option parsing, messages and exit statuses. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#include <argp.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_THRESHOLD = 3 };

struct command {
    int rank; /* its place in `sonde --help` */
    const char *name, *summary;
    int (*run)(int argc, char **argv); /* argv[0] is "sonde NAME" */
};

/* Each command's file registers it, so that no list has to be kept in step. */
#define COMMAND(...)                                                                             \
    static const struct command own_command = {__VA_ARGS__};                                     \
    __attribute__((                                                                              \
        used, section("sonde_commands"))) static const struct command *const own_command_entry = \
        &own_command

/* Exits after --help or a mistake. Options end at the first other word if the parser takes it. */
void parse_arguments(const struct argp *parser, int argc, char **argv, void *options);
/* For option handlers: exits with the error's message, unless it is NULL. */
void usage_check(const struct argp_state *state, struct error *error);
uint64_t usage_number(const struct argp_state *state, const char *option, const char *text,
                      uint64_t least, uint64_t most);
double usage_percent(const struct argp_state *state, const char *option, const char *text);

/* Prints "sonde: ..." on stderr, with control characters escaped. */
PRINTF_LIKE(1) void say(const char *format, ...);
void say_notes(const string_vector *notes);
/* Prints and frees the error, and gives the exit status for it. Also checks that stdout was
 * written. */
int finish(struct error *error);
/* Takes the document. */
void print_json(json_t *document);

/* A line on a terminal's stderr, once the work has taken long enough to notice. */
void progress_show(uint64_t done, uint64_t total);
void progress_clear(void);
