/* Stands in for verbs.c in a build without RDMA. */
#include "cli/command.h"

static int run(int argc, char **argv)
{
    static const struct argp parser = {.doc = "This Sonde was built without RDMA."};
    /* Any option of the real command deserves the reason, not "unrecognized option". */
    if (parse_hooks.on_parser)
        parse_arguments(&parser, argc, argv, NULL);
    return finish(error_left_out("`sonde verbs`", "rdma"));
}

COMMAND(75, "verbs", "Left out of this build", run);
