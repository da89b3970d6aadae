#include "view/script/script.h"
#include "cli/options/input.h"

enum { OPTION_INLINE = 256, OPTION_NO_INLINE, OPTION_NS, OPTION_MAX_STACK, OPTION_SHOW_MAPPINGS };

struct script_arguments {
    struct input input;
    struct script_options script;
};

static const struct argp_option option_list[] = {
    {"fields", 'F', "FIELD,..", 0,
     "comm, pid, tid, cpu, misc, time, period, event, trace, addr, data_src, weight, ip, sym, "
     "symoff, dso, dsoff, srcline, brstack, brstacksym, brstackoff; +FIELD and -FIELD change the "
     "default",
     0},
    {"hide-call-graph", 'G', NULL, 0, "One line for each sample", 0},
    {"inline", OPTION_INLINE, NULL, OPTION_HIDDEN, "The default", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Leave inlined functions out of stacks", 0},
    {"max-stack", OPTION_MAX_STACK, "N", 0, "Only the innermost N frames", 0},
    {"show-mmap-events", OPTION_SHOW_MAPPINGS, NULL, 0,
     "Also print mappings, as llvm-profgen needs", 0},
    {"ns", OPTION_NS, NULL, 0, "Times in nanoseconds", 0},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct script_arguments *options = state->input;
    switch (key) {
    case 'F':
        usage_check(state, script_fields_parse(&options->script.fields, argument));
        break;
    case 'G':
        options->script.hides_stacks = true;
        break;
    case OPTION_INLINE:
    case OPTION_NO_INLINE:
        options->script.shows_inlined = key == OPTION_INLINE;
        break;
    case OPTION_MAX_STACK:
        options->script.max_frames = usage_number(state, "--max-stack", argument, 1, UINT32_MAX);
        break;
    case OPTION_SHOW_MAPPINGS:
        options->script.shows_mappings = true;
        break;
    case OPTION_NS:
        options->script.in_nanoseconds = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

DECLARE_VALUES(parse_option, {'F', .list = script_field_names});

static struct error *script(struct script_arguments *options)
{
    OWNED(recording_free) struct recording *recording = NULL;
    TRY(input_must_be_one(&options->input));
    TRY(input_open(&options->input, &recording));
    options->script.filter = &options->input.filter;
    options->script.progress = isatty(STDOUT_FILENO) ? NULL : progress_show;
    TRY(script_print(stdout, recording, &options->script));
    say_notes(&recording->notes);
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc = "Print every sample in the layout of `perf script`.\vExamples:\n"
               "  sonde script | stackcollapse-perf.pl\n"
               "  sonde script -G -F tid,time,ip,sym,srcline",
    };
    struct script_arguments options = {.script.shows_inlined = true};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITH_FILTERS);
    return input_finish(&options.input, script(&options));
}

COMMAND(40, "script", "Print every sample, as `perf script` does", run);
