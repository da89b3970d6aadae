#include "view/html/flame.h"
#include "cli/options/shown.h"
#include "os/clock.h"
#include "profile/model/core_kinds.h"

#define DEFAULT_OUTPUT "flame.html"

enum { OPTION_INLINE = 256, OPTION_NO_INLINE, OPTION_NO_SOURCE, OPTION_ARGUMENTS };

struct flame_arguments {
    struct input input;
    const char *event, *output;
    bool shows_inlined, carries_source, shows_arguments;
};

static const struct argp_option option_list[] = {
    {"output", 'o', "FILE", 0,
     "A page or, if the name ends in .svg, a picture (default: " DEFAULT_OUTPUT ")", 0},
    {"event", 'e', "NAME", 0, "This event, not the first with samples", 0},
    {"inline", OPTION_INLINE, NULL, OPTION_HIDDEN, "The default", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Leave out inlined functions", 0},
    {"no-source", OPTION_NO_SOURCE, NULL, 0, "Put no source code into the page", 0},
    {"arguments", OPTION_ARGUMENTS, NULL, 0, ARGUMENTS_HELP, 0},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct flame_arguments *options = state->input;
    switch (key) {
    case 'o':
        options->output = usage_graph_name(state, argument);
        break;
    case 'e':
        options->event = argument;
        break;
    case OPTION_INLINE:
    case OPTION_NO_INLINE:
        options->shows_inlined = key == OPTION_INLINE;
        break;
    case OPTION_NO_SOURCE:
        options->carries_source = false;
        break;
    case OPTION_ARGUMENTS:
        options->shows_arguments = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void write_page(FILE *out, struct outline *outline, const struct caption *caption,
                       const struct recording *with_sources)
{
    struct page_sources sources = {.recording = with_sources};
    flame_page_write(out, outline, caption, &sources);
    if (sources.withheld.count) {
        OWNED(free)
        char *text =
            withheld_sources_text(with_sources, sources.withheld.count, sources.withheld.items[0]);
        say("%s", text);
    }
    strings_cleanup(&sources.withheld);
}

static struct error *flame(struct flame_arguments *options)
{
    bool is_page = !is_svg_name(options->output);
    struct profile_options kept = {.keeps_stacks = true,
                                   .keeps_threads = is_page,
                                   .time_slice_ns = is_page ? NS_PER_MS : 0,
                                   .is_for_timeline = is_page};
    OWNED(loaded_input) struct loaded_input loaded = {0};
    struct function_options named = {options->shows_inlined, is_page && !options->shows_inlined};
    options->input.joins_core_kinds = !names_core_kind(options->event);
    options->input.keeps_files = is_page;
    TRY(input_must_not_be(&options->input, options->output));
    TRY(input_load(&options->input, kept, named, &loaded));
    uint32_t event;
    TRY(loaded_input_event(&loaded, options->event, &event));
    const struct profile_event *shown = &loaded.profile.events.items[event];
    if (!shown->weight.samples)
        return error_new(ERROR_ABSENT, "there is nothing to draw");
    OWNED(view_output) struct view_output output = VIEW_OUTPUT_INIT;
    TRY(view_output_open(&output, options->output));
    OWNED(caption) struct caption caption = {.time_slice_ns = kept.time_slice_ns};
    caption_describe(&caption, &options->input, &loaded, event, options->shows_arguments);
    if (!shown->event->has_stacks)
        caption_add_note(&caption, "the recording has no stacks; record with -g to see callers");

    OWNED(outline) struct outline outline = {0};
    outline_build(&outline, &loaded.functions, event,
                  (struct outline_options){.inlines = options->shows_inlined,
                                           .lines = is_page,
                                           .hides_objects = !is_page,
                                           .groups_by_comm = true});
    if (is_page)
        write_page(output.stream, &outline, &caption,
                   options->carries_source ? loaded.recording : NULL);
    else
        flame_svg_write(output.stream, &outline, &caption);
    TRY(view_output_finish(&output));
    if (!is_standard_output(options->output))
        say("wrote %s (%s samples)", options->output, text_of_count(shown->weight.samples).text);
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc = "Write a flame graph: one page that needs no network, or a picture.\vExamples:\n"
               "  sonde record -g -- ./app && sonde flame && xdg-open " DEFAULT_OUTPUT "\n"
               "  sonde flame -o startup.svg --time 0%-10%\n"
               "  ssh host sonde flame -o - > host.html",
    };
    struct flame_arguments options = {
        .output = DEFAULT_OUTPUT, .shows_inlined = true, .carries_source = true};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITH_FILTERS);
    return input_finish(&options.input, flame(&options));
}

COMMAND(32, "flame", "Write a flame graph page or picture", run);
