#include "capture/recorder.h"
#include "cli/command.h"
#include "profile/coverage.h"

#include <ctype.h>

enum { OPTION_CALL_GRAPH = 256, OPTION_KEEP_STACKS };
enum { HIGHEST_ZSTD_LEVEL = 22 };
#define LARGEST_RING (UINT64_C(1) << 31)

static const struct argp_option option_list[] = {
    {"event", 'e', "EVENT", 0, "What to sample (default: cycles, or cpu-clock without a PMU)", 0},
    {"freq", 'F', "HZ", 0, "Samples a second, or max (default: 4000)", 0},
    {"count", 'c', "N", 0, "A sample every N events instead", 0},
    {"output", 'o', "FILE", 0,
     "Where to write (default: perf.data); an earlier file becomes FILE.old", 0},
    {"call-graph", OPTION_CALL_GRAPH, "HOW", 0,
     "dwarf[,SIZE] (the default, copying 32768 bytes of stack), fp or none", 0},
    {NULL, 'g', NULL, 0, "Record stacks, as is the default", 0},
    {"keep-stacks", OPTION_KEEP_STACKS, NULL, 0,
     "Store the copied stacks, as perf does, not just call chains", 0},
    {"mmap-pages", 'm', "SIZE", 0, "Each CPU's ring buffer, in pages or with K, M or G", 0},
    {"compression-level", 'z', "LEVEL", OPTION_ARG_OPTIONAL,
     "Compress with zstd (default level: 1)", 0},
    {"quiet", 'q', NULL, 0, "Print only errors", 0},
    {0},
};

static void notify(const char *message)
{
    say("%s", message);
}

static void stay_quiet(const char *message)
{
    (void)message;
}

static void parse_call_graph(struct argp_state *state, struct record_settings *settings,
                             const char *text)
{
    uint64_t size = DEFAULT_STACK_DUMP;
    if (text_equal(text, "fp") || text_equal(text, "none")) {
        settings->stacks = text_equal(text, "fp") ? STACKS_FRAME_POINTER : STACKS_NONE;
        return;
    }
    if (!text_equal(text, "dwarf") && !text_starts(text, "dwarf,"))
        usage_check(state,
                    error_new(ERROR_USAGE,
                              "--call-graph takes dwarf, dwarf,SIZE, fp or none, not '%s'", text));
    /* 64K is let through: it is what people mean by the limit. */
    if (strchr(text, ',') && (!text_to_size(strchr(text, ',') + 1, &size) || !size || size > 65536))
        usage_check(state, error_new(ERROR_USAGE,
                                     "the kernel copies from 8 to %d bytes of stack, not '%s'",
                                     LARGEST_STACK_DUMP, strchr(text, ',') + 1));
    settings->stacks = STACKS_DWARF;
    settings->stack_dump_size = (uint32_t)MIN(roundup(size, 8), LARGEST_STACK_DUMP);
}

static uint64_t parse_ring_size(struct argp_state *state, const char *text)
{
    uint64_t size, unit = *text && isdigit((unsigned char)text[strlen(text) - 1])
                              ? (uint64_t)getpagesize()
                              : 1;
    if (!text_to_size(text, &size) || !size || size > LARGEST_RING / unit)
        usage_check(state,
                    error_new(ERROR_USAGE,
                              "-m takes a number of pages or a size such as 8M, up to 2G, not '%s'",
                              text));
    return size * unit;
}

static void check_settings(struct argp_state *state, const struct record_settings *settings)
{
    const char *mistake = NULL;
    if (!settings->command)
        mistake = "no program to record; use `sonde record -- COMMAND`";
    else if (settings->frequency && settings->period)
        mistake = "-F and -c exclude each other";
    else if (settings->keeps_stack_dumps && settings->stacks != STACKS_DWARF)
        mistake = "--keep-stacks needs --call-graph dwarf";
    else if (text_equal(settings->output, "-"))
        mistake = "-o needs a file: standard output belongs to the program";
    if (mistake)
        usage_check(state, error_new(ERROR_USAGE, "%s", mistake));
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct record_settings *settings = state->input;
    switch (key) {
    case 'e':
        text_split(argument, ",", &settings->events);
        break;
    case 'F':
        settings->frequency = text_equal(argument, "max")
                                  ? UINT64_MAX
                                  : usage_number(state, "-F", argument, 1, INT32_MAX);
        break;
    case 'c':
        settings->period = usage_number(state, "-c", argument, 1, INT64_MAX);
        break;
    case 'o':
        settings->output = argument;
        break;
    case 'g':
        settings->stacks = settings->stacks ?: STACKS_DWARF;
        break;
    case OPTION_CALL_GRAPH:
        parse_call_graph(state, settings, argument);
        break;
    case OPTION_KEEP_STACKS:
        settings->keeps_stack_dumps = true;
        break;
    case 'm':
        settings->ring_size = parse_ring_size(state, argument);
        break;
    case 'z':
        settings->compression_level =
            argument ? (uint32_t)usage_number(state, "-z", argument, 0, HIGHEST_ZSTD_LEVEL) : 1;
        break;
    case 'q':
        settings->notify = stay_quiet;
        break;
    case ARGP_KEY_ARGS:
        settings->command = state->argv + state->next;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        check_settings(state, settings);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void tell_summary(const struct record_settings *settings,
                         const struct record_summary *summary)
{
    uint64_t lost = summary->lost_in_kernel + summary->lost_in_queue;
    settings_notify(settings, "wrote %s: %s samples, %s lost, %s", settings->output,
                    text_of_count(summary->samples).text, text_of_count(lost).text,
                    text_of_size(summary->file_size).text);
    if (lost)
        settings_notify(settings,
                        "lost %s samples in the kernel's rings and %s in the unwinding queue; a "
                        "lower -F, a larger -m or a smaller --call-graph dwarf,SIZE helps",
                        text_of_count(summary->lost_in_kernel).text,
                        text_of_count(summary->lost_in_queue).text);
    if (summary->throttles)
        settings_notify(settings,
                        "the kernel throttled sampling, which leaves gaps; a lower -F helps");
    OWNED(strings) string_vector notes = {0};
    note_cut_stacks(&notes, settings->stacks == STACKS_DWARF ? settings->stack_dump_size : 0,
                    summary->samples_by_end);
    vector_each(note, &notes)
        settings->notify(*note);
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        "-- COMMAND [ARGUMENT...]",
        .doc = "Run a program and sample it, with its threads and children.\vExamples:\n"
               "  sonde record -- ./server --port 80\n"
               "  sonde record -F 10000 -o run.data -- make -j8",
    };
    struct record_settings settings = {.stacks = STACKS_DWARF,
                                       .stack_dump_size = DEFAULT_STACK_DUMP,
                                       .output = "perf.data",
                                       .own_arguments = argv,
                                       .notify = notify};
    parse_arguments(&parser, argc, argv, &settings);
    struct record_summary summary;
    int status = 0;
    struct error *error = record_program(&settings, &summary, &status);
    if (!error)
        tell_summary(&settings, &summary);
    strings_cleanup(&settings.events);
    int own_status = finish(error);
    return status ?: own_status;
}

COMMAND(10, "record", "Run a program and sample it", run);
