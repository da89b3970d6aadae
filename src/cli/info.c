#include "view/info.h"
#include "cli/input.h"

enum { OPTION_JSON = 256 };

struct options {
    struct input input;
    bool as_json;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    struct options *options = state->input;
    if (key == ARGP_KEY_INIT)
        input_attach(state, &options->input);
    else if (key == OPTION_JSON)
        options->as_json = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static struct error *info(struct options *options)
{
    OWNED(loaded_input) struct loaded_input loaded = {0};
    options->input.filter.keeps_raw_branches = true;
    TRY(input_must_be_one(&options->input));
    TRY(input_load(&options->input,
                   (struct profile_options){.keeps_stacks = true, .keeps_flow = true},
                   (struct label_options){0}, &loaded));
    if (options->as_json)
        print_json(info_to_json(loaded.recording, &loaded.coverage));
    else
        info_print(stdout, loaded.recording, &loaded.coverage);
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp_option option_list[] = {
        {"json", OPTION_JSON, NULL, 0, "Print one JSON document", 0}, {0}};
    static const struct argp parser = {
        option_list,
        parse_option,
        .children = input_parsers,
        .doc = "Describe a recording, and say for each object where its names come from or why it "
               "has none.\vExample:\n  sonde info -i run.sonde",
    };
    struct options options = {0};
    parse_arguments(&parser, argc, argv, &options);
    int status = finish(info(&options));
    input_cleanup(&options.input);
    return status;
}

COMMAND(50, "info", "Describe a recording and the objects in it", run);
