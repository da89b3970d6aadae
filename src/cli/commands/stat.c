#include "cli/options/regions.h"
#include "cli/options/targets.h"
#include "os/clock.h"
#include "os/output_file.h"
#include "stat/counting.h"
#include "stat/render/render.h"

#include <fcntl.h>
#include <sys/stat.h>

#define DEFAULT_EVENTS \
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"
#define DETAILED_EVENTS "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses"

enum { OPTION_FILTER = 256, OPTION_APPEND, OPTION_PER_THREAD, OPTION_INTERVAL_COUNT };

struct stat_options {
    struct count_settings settings;
    const char *output, *separator;
    bool is_json, is_detailed, appends;
    FILE *out;
    json_t *intervals;
};

static const struct argp_option option_list[] = {
    {"event", 'e', "EVENT,..", 0, "What to count; `sonde list` shows the choices", 0},
    {"filter", OPTION_FILTER, "FILTER", 0, "A condition on the fields of the tracepoint before it",
     0},
    {"detailed", 'd', NULL, 0, "Also count loads and misses of the data caches", 0},
    {"repeat", 'r', "N", 0, "Run N times, and show the mean and its spread", 0},
    {"interval-print", 'I', "MS", 0, "Print the counts of every MS milliseconds", 0},
    {"interval-count", OPTION_INTERVAL_COUNT, "N", 0, "Stop after N intervals", 0},
    {"per-thread", OPTION_PER_THREAD, NULL, 0, "With -p or -t, a line for each thread", 0},
    {"per-cpu", 'A', NULL, 0, "With -a, -C or -G, a line for each CPU", 0},
    {"no-aggr", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"field-separator", 'x', "SEP", 0, "Print perf's columns, with SEP between them", 0},
    {"json", 'j', NULL, 0, "Print one JSON document", 0},
    {"output", 'o', "FILE", 0, "Where to print (default: standard error; - is standard output)", 0},
    {"append", OPTION_APPEND, NULL, 0, "Add to FILE instead of replacing it", 0},
    {0},
};

static const char *find_mistake(const struct stat_options *options)
{
    const struct count_settings *settings = &options->settings;
    const struct targets *targets = &settings->targets;
    if (!settings->command && !targets_are_given(targets))
        return "nothing to count; use `sonde stat -- COMMAND`, -p PID or -a";
    if (options->is_json && options->separator)
        return "--json and -x exclude each other";
    if (settings->runs > 1 && settings->interval_ns)
        return "-r and -I exclude each other";
    if (settings->runs > 1 && !settings->command && !targets->duration_ns)
        return "-r needs a command or --duration";
    if (settings->max_intervals && !settings->interval_ns)
        return "--interval-count needs -I";
    if (settings->split == SPLIT_BY_THREAD && !targets_has_tasks(targets))
        return "--per-thread needs -p or -t";
    if (settings->split == SPLIT_BY_CPU && !targets->is_system_wide)
        return "-A needs -a, -C or -G";
    if (targets->cpus.count && targets_has_tasks(targets))
        return "-C counts whole CPUs, so it excludes -p and -t";
    return NULL;
}

static void finish_options(struct argp_state *state, struct stat_options *options)
{
    const char *mistake = find_mistake(options);
    if (mistake)
        usage_fail(state, "%s", mistake);
    event_specs *events = &options->settings.events;
    if (!events->count)
        usage_check(state, event_specs_parse(events, options->settings.targets.is_system_wide
                                                         ? "cpu-clock," DEFAULT_EVENTS
                                                         : "task-clock," DEFAULT_EVENTS));
    if (options->is_detailed)
        usage_check(state, event_specs_parse(events, DETAILED_EVENTS));
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct stat_options *options = state->input;
    struct count_settings *settings = &options->settings;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &settings->targets;
        state->child_inputs[1] = &settings->regions;
        break;
    case 'e':
        usage_check(state, event_specs_parse(&settings->events, argument));
        break;
    case OPTION_FILTER:
        usage_check(state, event_specs_filter(&settings->events, argument));
        break;
    case 'd':
        options->is_detailed = true;
        break;
    case 'r':
        settings->runs = usage_number(state, "-r", argument, 1, INT32_MAX);
        break;
    case 'I':
        settings->interval_ns = usage_number(state, "-I", argument, 1, INT32_MAX) * NS_PER_MS;
        break;
    case OPTION_INTERVAL_COUNT:
        settings->max_intervals = usage_number(state, "--interval-count", argument, 1, INT32_MAX);
        break;
    case OPTION_PER_THREAD:
    case 'A':
        settings->split = key == 'A' ? SPLIT_BY_CPU : SPLIT_BY_THREAD;
        break;
    case 'x':
        if (!*argument)
            usage_fail(state, "-x needs a separator");
        options->separator = text_equal(argument, "\\t") ? "\t" : argument;
        break;
    case 'j':
        options->is_json = true;
        break;
    case 'o':
        options->output = argument;
        break;
    case OPTION_APPEND:
        options->appends = true;
        break;
    case ARGP_KEY_ARGS:
        settings->command = state->argv + state->next;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        finish_options(state, options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool print_interval(void *context, const struct counts *counts)
{
    struct stat_options *options = context;
    if (options->is_json)
        json_array_append_new(options->intervals, counts_json(counts));
    else if (options->separator)
        counts_print_separated(options->out, counts, options->separator);
    else
        counts_print_rows(options->out, counts);
    return fflush(options->out) == 0 && !ferror(options->out);
}

static void describe_numbers(string_vector *parts, const char *noun, const u32_vector *numbers)
{
    OWNED(strings) string_vector words = {0};
    vector_each(number, numbers)
        vector_push(&words, xformat("%u", *number));
    OWNED(free) char *list = text_join(&words, ",");
    if (words.count)
        vector_push(parts, xformat("%s %s", noun, list));
}

static char *describe_subject(const struct count_settings *settings)
{
    const struct targets *targets = &settings->targets;
    OWNED(strings) string_vector parts = {0};
    if (!targets_are_given(targets)) {
        for (char **word = settings->command; *word; word++)
            vector_push(&parts,
                        xformat("%s%s%s", parts.count ? "" : "'", *word, word[1] ? "" : "'"));
        return text_join(&parts, " ");
    }
    if (targets->cgroup)
        vector_push(&parts, xformat("cgroup %s", targets->cgroup));
    describe_numbers(&parts, "process", &targets->pids);
    describe_numbers(&parts, "thread", &targets->tids);
    describe_numbers(&parts, "CPU", &targets->cpus);
    return parts.count ? text_join(&parts, ", ") : xstrdup("all CPUs");
}

static void print_counts(struct stat_options *options, const struct counts *counts)
{
    bool has_intervals = options->settings.interval_ns;
    if (options->is_json) {
        json_t *document = counts_json(counts);
        if (has_intervals)
            json_object_set(document, "intervals", options->intervals);
        json_print(options->out, document, JSON_REAL_PRECISION(12));
        json_decref(document);
    } else if (options->separator) {
        if (!has_intervals)
            counts_print_separated(options->out, counts, options->separator);
        counts_print_separated_regions(options->out, counts, options->separator);
    } else if (has_intervals) {
        counts_print_regions(options->out, counts);
    } else {
        OWNED(free) char *subject = describe_subject(&options->settings);
        counts_print(options->out, counts, subject);
    }
}

static void say_problems(const struct stat_options *options, const struct counts *counts)
{
    OWNED(strings) string_vector lines = {0};
    counts_problems(counts, &lines);
    /* The reasons must not spoil a document or columns that share standard error with them. */
    bool shares_stderr = !options->output && (options->is_json || options->separator);
    if (!shares_stderr)
        say_notes(&lines);
    else if (options->separator)
        vector_each(line, &lines) {
            OWNED(free) char *printable = text_printable(*line);
            fprintf(stderr, "# %s\n", printable);
        }
}

static const char *output_name(const struct stat_options *options)
{
    return options->output && !text_equal(options->output, "-") ? options->output : "the counts";
}

/* Standard error gets a buffered stream too, so that lines do not mix with the program's. */
static struct error *open_output(struct stat_options *options)
{
    int fd, flags = O_WRONLY | (options->appends ? O_APPEND : O_TRUNC);
    if (options->output && !text_equal(options->output, "-"))
        TRY(output_open_in_place(options->output, flags, 0666, &fd));
    else
        fd = fcntl(options->output ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC,
                   STDERR_FILENO + 1);
    options->out = fdopen(fd, "w");
    return options->out ? NULL : error_errno("cannot write %s", output_name(options));
}

/* The program may have removed the file, as `git clean` does. */
static struct error *reopen_if_removed(struct stat_options *options)
{
    struct stat file;
    if (!options->output || text_equal(options->output, "-") ||
        fstat(fileno(options->out), &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink)
        return NULL;
    fclose(options->out);
    options->appends = true;
    OWNED(error_free) struct error *error = open_output(options);
    if (error || options->settings.interval_ns)
        say("the program has removed %s%s", options->output,
            error ? " and its folder, so the counts follow here" : ", with the intervals so far");
    options->output = error ? NULL : options->output;
    return error ? open_output(options) : NULL;
}

static struct error *count_and_print(struct stat_options *options, int *status)
{
    TRY(open_output(options));
    OWNED(counted_events) counted_events events = {0};
    OWNED(counts) struct counts counts = {0};
    OWNED(stat_run_free) struct stat_run *last_run = NULL;
    struct error *error = count_events(&options->settings, &events, &counts, &last_run, status);
    if (!error) {
        TRY(reopen_if_removed(options));
        print_counts(options, &counts);
    }
    error = error ?: stream_flush(options->out, output_name(options));
    fclose(options->out);
    if (!error)
        say_problems(options, &counts);
    return error;
}

static int run(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&target_parser, 0, "Counting what already runs:", 1}, {&region_parser, 0, NULL, 2}, {0}};
    static const struct argp parser = {
        option_list,
        parse_option,
        "[-- COMMAND [ARGUMENT...]]",
        "Count events in a program with its threads and children, or in what already runs."
        "\vExamples:\n"
        "  sonde stat -- make -j8\n"
        "  sonde stat -r 10 -e '{cycles,instructions}:u' -- ./benchmark\n"
        "  sonde stat -e 'syscalls:sys_enter_*' -p 1234 --duration 5\n"
        "  sonde stat -a -A -I 1000 -e context-switches\n"
        "  sonde stat --region-function parse --json -o counts.json -- ./compiler",
        .children = children,
    };
    struct stat_options options = {
        .settings = {.runs = 1,
                     .on_interval = print_interval,
                     .context = &options,
                     .notify = say_text},
    };
    parse_arguments(&parser, argc, argv, &options);
    options.intervals = json_array();
    int status = 0, own_status = finish(count_and_print(&options, &status));
    json_decref(options.intervals);
    event_specs_cleanup(&options.settings.events);
    targets_cleanup(&options.settings.targets);
    return status ?: own_status;
}

COMMAND(15, "stat", "Count events in a program, or in parts of it", run);
