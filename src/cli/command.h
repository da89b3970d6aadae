/* The commands: how one registers itself, and is found and run. */
#pragma once

#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/option_values.h"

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

typedef VECTOR(const struct command *) command_list;

/* In the order of `sonde --help`. */
void commands_list(command_list *commands);
struct error *command_find(const char *name, const struct command **command);
/* Overwrites argv[0]. */
int command_run(const struct command *command, int argc, char **argv);
