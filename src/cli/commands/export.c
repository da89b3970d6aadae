#include "base/format/choice.h"
#include "cli/options/shown.h"
#include "os/clock.h"
#include "profile/model/core_kinds.h"
#include "view/export/folded.h"
#include "view/export/optimizers.h"

static const char WEIGHTS[] = "samples period";

#define FORMAT_NAMES "folded, pprof, firefox, speedscope, callgrind, bolt, llvm-sample or autofdo"

enum {
    OPTION_FORMAT = 256,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_WEIGHT,
    OPTION_BINARY,
    OPTION_ARGUMENTS
};

enum format { FOLDED, PPROF, FIREFOX, SPEEDSCOPE, CALLGRIND, BOLT, LLVM_SAMPLE, AUTOFDO };

static const struct {
    const char *name;
    bool keeps_threads;
    uint64_t time_slice_ns;
    void (*write_outline)(FILE *out, const struct outline *outline, const struct caption *caption);
    struct error *(*write_branches)(FILE *out, const struct profile *profile,
                                    struct module *binary);
} formats[] = {
    [FOLDED] = {.name = "folded"},
    [PPROF] = {"pprof", .keeps_threads = true},
    [FIREFOX] = {"firefox", true, NS_PER_MS / 20, .write_outline = firefox_write},
    [SPEEDSCOPE] = {"speedscope", true, NS_PER_MS / 20, .write_outline = speedscope_write},
    [CALLGRIND] = {"callgrind", .write_outline = callgrind_write},
    [BOLT] = {"bolt", .write_branches = export_bolt},
    [LLVM_SAMPLE] = {"llvm-sample", .write_branches = export_llvm_sample},
    [AUTOFDO] = {"autofdo", .write_branches = export_autofdo},
};

struct export_arguments {
    struct input input;
    enum format format;
    const char *event, *output, *weight, *binary;
    bool shows_inlined, chose_inlined, chose_format, shows_arguments;
};

static const struct argp_option option_list[] = {
    {"format", OPTION_FORMAT, "FORMAT", 0, FORMAT_NAMES " (default: folded)", 0},
    {"output", 'o', "FILE", 0, "Write here, not to standard output", 0},
    {"event", 'e', "NAME", 0, "This event, not the first with samples", 0},
    {"inline", OPTION_INLINE, NULL, 0, "Include inlined functions (the default, except in folded)",
     0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Leave them out", 0},
    {"weight", OPTION_WEIGHT, "WHAT", 0,
     "What folded counts: samples or period (default on the CPU: samples, shared out by period)",
     0},
    {"binary", OPTION_BINARY, "FILE", 0,
     "For bolt, llvm-sample and autofdo: this program or library, not the one with most branches",
     0},
    {"arguments", OPTION_ARGUMENTS, NULL, 0, ARGUMENTS_HELP, 0},
    {0},
};

static struct error *parse_format(const char *name, enum format *format)
{
    size_t index;
    TRY(CHOICE_FIND("format", name, formats, &index));
    *format = (enum format)index;
    return NULL;
}

static struct error *check_options(const struct export_arguments *options)
{
    if (options->weight && options->format != FOLDED)
        return error_new(ERROR_USAGE, "--weight is only for the folded format");
    if (options->binary && !formats[options->format].write_branches)
        return error_new(ERROR_USAGE, "--binary is only for bolt, llvm-sample and autofdo");
    if (options->event && formats[options->format].write_branches)
        return error_new(ERROR_USAGE, "--event is not for bolt, llvm-sample and autofdo");
    if (options->format == PPROF && is_standard_output(options->output) && isatty(STDOUT_FILENO))
        return error_new(ERROR_USAGE, "the pprof format is binary; name a file with -o");
    return NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct export_arguments *options = state->input;
    switch (key) {
    case OPTION_FORMAT:
        usage_check(state, parse_format(argument, &options->format));
        options->chose_format = true;
        break;
    case OPTION_WEIGHT:
        usage_choice(state, "--weight", argument, WEIGHTS);
        options->weight = argument;
        break;
    case OPTION_BINARY:
        options->binary = argument;
        break;
    case OPTION_ARGUMENTS:
        options->shows_arguments = true;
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
        options->chose_inlined = true;
        break;
    case ARGP_KEY_END:
        usage_check(state, check_options(options));
        if (!options->chose_inlined)
            options->shows_inlined = options->format != FOLDED;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void list_formats(string_vector *names)
{
    CHOICE_LIST(formats, names);
}

DECLARE_VALUES(parse_option, {OPTION_FORMAT, .list = list_formats},
               {OPTION_WEIGHT, .words = WEIGHTS});

static enum folded_count folded_count_of(const struct export_arguments *options,
                                         const struct event *event)
{
    if (options->weight)
        return text_equal(options->weight, "period") ? FOLDED_PERIOD : FOLDED_SAMPLES;
    /* Waits differ in length, so their number says little. */
    bool has_waits = options->input.filter.time_kind >= TIME_OFF_CPU || event_is_wait(event);
    return has_waits ? FOLDED_PERIOD : FOLDED_SAMPLES_BY_PERIOD;
}

static void write_format(FILE *out, const struct export_arguments *options,
                         const struct functions *functions, uint32_t event,
                         const struct caption *caption)
{
    if (options->format == FOLDED) {
        folded_print(out, functions, event,
                     folded_count_of(options, functions->profile->events.items[event].event));
    } else if (options->format == PPROF) {
        pprof_write(out, functions, event, caption);
    } else {
        OWNED(outline) struct outline outline = {0};
        outline_build(&outline, functions, event,
                      (struct outline_options){.inlines = options->shows_inlined,
                                               .lines = true,
                                               .hides_objects = options->format != FIREFOX});
        if (options->format == FIREFOX)
            outline_apportion_samples(&outline);
        outline_order_samples(&outline, 1);
        formats[options->format].write_outline(out, &outline, caption);
    }
}

static struct error *export_stacks(struct export_arguments *options)
{
    struct profile_options kept = {.keeps_stacks = true,
                                   .keeps_threads = formats[options->format].keeps_threads,
                                   .time_slice_ns = formats[options->format].time_slice_ns};
    OWNED(loaded_input) struct loaded_input loaded = {0};
    struct function_options named = {options->shows_inlined,
                                     options->format != FOLDED && !options->shows_inlined};
    options->input.joins_core_kinds = !names_core_kind(options->event);
    options->input.keeps_files = kept.keeps_threads;
    TRY(input_must_not_be(&options->input, options->output));
    TRY(input_load(&options->input, kept, named, &loaded));
    uint32_t event;
    TRY(loaded_input_event(&loaded, options->event, &event));
    OWNED(view_output) struct view_output output = VIEW_OUTPUT_INIT;
    TRY(view_output_open(&output, options->output));
    if (!options->chose_format && !is_standard_output(options->output))
        say("writing folded stacks; --format chooses another format");
    OWNED(caption) struct caption caption = {.time_slice_ns = kept.time_slice_ns};
    caption_describe(&caption, &options->input, &loaded, event, options->shows_arguments);
    /* Other tools have no place for it but these. */
    if (caption.filter) {
        replace_string(&caption.title, xformat("%s. %s", caption.title, caption.filter));
        vector_push(&caption.notes, xstrdup(caption.filter));
    }
    write_format(output.stream, options, &loaded.functions, event, &caption);
    return view_output_finish(&output);
}

static struct error *export_branches(struct export_arguments *options)
{
    OWNED(loaded_input) struct loaded_input loaded = {0};
    TRY(input_must_not_be(&options->input, options->output));
    TRY(input_load(&options->input,
                   (struct profile_options){.keeps_flow = true, .is_for_flow = true},
                   (struct function_options){0}, &loaded));
    struct module *binary;
    TRY(optimizer_choose_binary(&loaded.profile, options->binary, &binary));
    say("exporting the branches of %s", binary->path);
    OWNED(view_output) struct view_output output = VIEW_OUTPUT_INIT;
    TRY(view_output_open(&output, options->output));
    TRY(formats[options->format].write_branches(output.stream, &loaded.profile, binary));
    return view_output_finish(&output);
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc = "Write a recording in another tool's format.\vExamples:\n"
               "  sonde export --format pprof -o cpu.pb.gz && go tool pprof -top cpu.pb.gz\n"
               "  sonde export --format firefox -o profile.json\n"
               "  sonde export --format callgrind -o callgrind.out && kcachegrind\n"
               "  sonde export --format bolt --binary app -o app.pa\n"
               "  sonde export --format folded | grep malloc",
    };
    struct export_arguments options = {0};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITH_FILTERS);
    return input_finish(&options.input, formats[options.format].write_branches
                                            ? export_branches(&options)
                                            : export_stacks(&options));
}

COMMAND(45, "export", "Write a recording in another tool's format", run);
