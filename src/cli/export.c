#include "cli/input.h"
#include "view/folded.h"

enum { OPTION_FORMAT = 256, OPTION_INLINE, OPTION_NO_INLINE, OPTION_WEIGHT };

struct options {
    struct input input;
    const char *event, *output;
    bool shows_inlined, weighs_by_period;
};

static const struct argp_option option_list[] = {
    {"format", OPTION_FORMAT, "FORMAT", 0, "folded (the default)", 0},
    {"output", 'o', "FILE", 0, "Write here, not to standard output", 0},
    {"event", 'e', "NAME", 0, "This event, not the first with samples", 0},
    {"inline", OPTION_INLINE, NULL, 0, "Include inlined functions", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, OPTION_HIDDEN, "The default", 0},
    {"weight", OPTION_WEIGHT, "WHAT", 0, "samples (the default) or period", 0},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        input_attach(state, &options->input);
        break;
    case OPTION_FORMAT:
        if (!text_equal(argument, "folded"))
            usage_check(state,
                        error_new(ERROR_USAGE, "unknown format '%s'; choose folded", argument));
        break;
    case OPTION_WEIGHT:
        options->weighs_by_period = text_equal(argument, "period");
        if (!options->weighs_by_period && !text_equal(argument, "samples"))
            usage_check(state, error_new(ERROR_USAGE, "--weight takes samples or period, not '%s'",
                                         argument));
        break;
    case 'o':
        options->output = argument;
        break;
    case 'e':
        options->event = argument;
        break;
    case OPTION_INLINE:
    case OPTION_NO_INLINE:
        options->shows_inlined = key == OPTION_INLINE;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static struct error *export(struct options *options)
{
    OWNED(loaded_input) struct loaded_input loaded = {0};
    TRY(input_load(&options->input, (struct profile_options){.keeps_stacks = true},
                   (struct label_options){.inlines = options->shows_inlined}, &loaded));
    uint32_t event;
    TRY(loaded_input_event(&loaded, options->event, &event));
    if (options->output && !text_equal(options->output, "-") &&
        !freopen(options->output, "w", stdout))
        return error_errno("cannot create %s", options->output);
    folded_print(stdout, &loaded.labels, event, options->weighs_by_period);
    OWNED(strings) string_vector notes = {0};
    loaded_input_notes(&loaded, &notes);
    say_notes(&notes);
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .children = input_and_filter_parsers,
        .doc = "Write a recording in another tool's format.\vExample:\n  sonde export --format "
               "folded | flamegraph.pl > out.svg",
    };
    struct options options = {0};
    parse_arguments(&parser, argc, argv, &options);
    int status = finish(export(&options));
    input_cleanup(&options.input);
    return status;
}

COMMAND(45, "export", "Write a recording in another tool's format", run);
