#include "view/text/info.h"
#include "cli/options/input.h"

enum { OPTION_JSON = 256 };

struct info_arguments {
    struct input input;
    bool as_json;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    struct info_arguments *options = state->input;
    if (key != OPTION_JSON)
        return ARGP_ERR_UNKNOWN;
    options->as_json = true;
    return 0;
}

static struct error *info(struct info_arguments *options)
{
    OWNED(loaded_input) struct loaded_input loaded = {0};
    options->input.filter.keeps_raw_branches = true;
    TRY(input_must_be_one(&options->input));
    TRY(input_load(&options->input,
                   (struct profile_options){.keeps_stacks = true, .keeps_flow = true},
                   (struct function_options){0}, &loaded));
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
        .doc = "Describe a recording, and say for each object where its names come from or why it "
               "has none.\vExamples:\n  sonde info -i run.sonde\n  sonde info --json",
    };
    struct info_arguments options = {0};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITHOUT_FILTERS);
    return input_finish(&options.input, info(&options));
}

COMMAND(50, "info", "Describe a recording and the objects in it", run);
