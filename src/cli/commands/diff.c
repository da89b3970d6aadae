#include "view/text/diff.h"
#include "cli/commands/threshold.h"
#include "cli/options/shown.h"
#include "profile/model/core_kinds.h"
#include "view/html/flame.h"

enum { OPTION_JSON = 256, OPTION_CHILDREN, OPTION_FAIL_ABOVE, OPTION_PERCENT_LIMIT };

struct diff_arguments {
    struct input input;
    const char *paths[2], *event, *output;
    size_t path_count;
    bool as_json, children, has_threshold;
    double threshold, percent_limit;
};

static const struct argp_option option_list[] = {
    {"output", 'o', "FILE", 0, "Also write a differential flame graph: a page, or NAME.svg", 0},
    {"event", 'e', "NAME", 0, "This event, not the first with samples", 0},
    {"children", OPTION_CHILDREN, NULL, 0, "Count a function with all that it calls", 0},
    {"percent-limit", OPTION_PERCENT_LIMIT, "PCT", 0,
     "Hide functions below this share in both recordings (default: 0.5)", 0},
    {"json", OPTION_JSON, NULL, 0, "Print every function as JSON", 0},
    {"fail-above", OPTION_FAIL_ABOVE, "PCT", 0,
     "Exit with status 3 if the total grew by more than this", 0},
    {"input", 'i', "FILE", OPTION_HIDDEN, "The same as BEFORE or AFTER", 0},
    {0},
};

static struct error *parse_threshold(const char *text, double *percent)
{
    OWNED(free) char *number = xstrndup(text, strlen(text) - text_ends(text, "%"));
    if (!text_to_double(number, percent) || !(*percent >= 0))
        return error_new(ERROR_USAGE, "--fail-above takes a percentage, not '%s'", text);
    return NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct diff_arguments *options = state->input;
    switch (key) {
    case 'i':
    case ARGP_KEY_ARG:
        if (options->path_count == 2)
            usage_fail(state, "name two recordings, before and after");
        options->paths[options->path_count++] = argument;
        break;
    case 'o':
        if (is_standard_output(argument))
            usage_fail(state, "-o needs the name of a file");
        options->output = usage_graph_name(state, argument);
        break;
    case 'e':
        options->event = argument;
        break;
    case OPTION_JSON:
        options->as_json = true;
        break;
    case OPTION_CHILDREN:
        options->children = true;
        break;
    case OPTION_PERCENT_LIMIT:
        options->percent_limit = usage_percent(state, "--percent-limit", argument);
        break;
    case OPTION_FAIL_ABOVE:
        usage_check(state, parse_threshold(argument, &options->threshold));
        options->has_threshold = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Part of a run is always faster than the whole, so it must not pass a threshold. */
static struct error *check_complete(const struct diff_arguments *options,
                                    const struct recording *before, const struct recording *after,
                                    struct caption *caption)
{
    const char *advice;
    OWNED(free) char *obstacle = threshold_obstacle(before, after, &advice);
    if (obstacle && options->has_threshold)
        return error_new(ERROR_UNSUPPORTED,
                         "%s, so --fail-above cannot judge; %s, or compare without --fail-above",
                         obstacle, advice);
    if (obstacle)
        caption_add_note(caption, "%s, so a total may be too low", obstacle);
    return NULL;
}

static struct error *load_side(struct diff_arguments *options, const char *path,
                               struct loaded_input *loaded)
{
    options->input.options.path = path;
    TRY(input_must_not_be(&options->input, options->output));
    options->input.joins_core_kinds = !names_core_kind(options->event);
    TRY(input_open(&options->input, &loaded->recording));
    bool needs_stacks = options->children || options->output;
    vector_each(recorded, &loaded->recording->header->events)
        needs_stacks |= event_is_wait(*recorded);
    return input_load(&options->input, (struct profile_options){.keeps_stacks = needs_stacks},
                      (struct function_options){0}, loaded);
}

static struct error *choose_event(const struct diff_arguments *options, const char *path,
                                  struct loaded_input *loaded, uint32_t *event,
                                  struct caption *caption)
{
    TRY(error_in(path, loaded_input_event(loaded, options->event, event)));
    if (!loaded->profile.events.items[*event].weight.samples)
        return error_new(ERROR_ABSENT, "%s: there are no samples to compare", path);
    OWNED(strings) string_vector notes = {0};
    loaded_input_notes(loaded, &(u32_vector){event, 1, 0}, false, &notes);
    vector_each(note, &notes)
        caption_add_note(caption, "%s: %s", path, *note);
    return NULL;
}

static struct error *check_comparable(const struct event *before, const struct event *after,
                                      struct caption *caption)
{
    if (!events_are_alike(before, after) && !(event_is_time(before) && event_is_time(after)))
        return error_new(ERROR_UNSUPPORTED,
                         "cannot compare %s with %s; record the same event, or choose with --event",
                         before->name, after->name);
    if (before->excludes_kernel != after->excludes_kernel)
        caption_add_note(caption, "only one of the recordings includes the kernel");
    return NULL;
}

static struct error *write_graph(const char *path, struct outline *outline,
                                 const struct caption *caption)
{
    OWNED(view_output) struct view_output output = VIEW_OUTPUT_INIT;
    TRY(view_output_open(&output, path));
    if (is_svg_name(path))
        flame_svg_write(output.stream, outline, caption);
    else
        flame_page_write(output.stream, outline, caption, &(struct page_sources){0});
    TRY(view_output_finish(&output));
    say("wrote %s", path);
    return NULL;
}

static struct error *compare(struct diff_arguments *options, bool *is_above)
{
    OWNED(loaded_input) struct loaded_input before = {0};
    OWNED(loaded_input) struct loaded_input after = {0};
    OWNED(caption) struct caption caption = {0};
    uint32_t events[2];
    TRY(load_side(options, options->paths[0], &before));
    TRY(load_side(options, options->paths[1], &after));
    TRY(check_complete(options, before.recording, after.recording, &caption));
    TRY(choose_event(options, options->paths[0], &before, &events[0], &caption));
    TRY(choose_event(options, options->paths[1], &after, &events[1], &caption));
    const struct event *before_event = before.profile.events.items[events[0]].event,
                       *after_event = after.profile.events.items[events[1]].event;
    TRY(check_comparable(before_event, after_event, &caption));

    OWNED(outline) struct outline outline = {0};
    outline_build_comparison(
        &outline, (const struct functions *[]){&before.functions, &after.functions}, events);
    OWNED(diff) struct diff diff;
    diff_build(&diff, &outline, options->children);
    OWNED(free) char *before_path = text_printable(options->paths[0]);
    OWNED(free) char *after_path = text_printable(options->paths[1]);
    char *paths[] = {before_path, after_path};
    if (options->as_json)
        print_json(diff_json(&diff, paths));
    else
        diff_print(stdout, &diff, paths, options->percent_limit);
    caption.title = xformat("From %s to %s", before_path, after_path);
    caption_set_filter(&caption, &options->input);
    if (options->output)
        TRY(write_graph(options->output, &outline, &caption));
    struct compared_runs runs = {{before.recording, after.recording},
                                 {before_event, after_event},
                                 &options->input.filter,
                                 &diff};
    return options->has_threshold ? threshold_judge(&runs, options->threshold, is_above) : NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        "[BEFORE [AFTER]]",
        .doc = "Show what got slower or faster between two recordings, which may be of different "
               "builds. They default to perf.data.old and perf.data.\vExamples:\n"
               "  sonde diff old.data new.data\n"
               "  sonde diff old.data new.data -o diff.html\n"
               "  sonde diff main.data branch.data --fail-above 5",
    };
    struct diff_arguments options = {.paths = {"perf.data.old", "perf.data"}, .percent_limit = 0.5};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITH_FILTERS);
    bool is_above = false;
    int status = input_finish(&options.input, compare(&options, &is_above));
    return status == EXIT_DONE && is_above ? EXIT_THRESHOLD : status;
}

COMMAND(38, "diff", "Compare two recordings, function by function", run);
