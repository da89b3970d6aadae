#include "cli/options/input.h"

#include "base/heap.h"
#include "os/file.h"
#include "profile/branches/flow_merge.h"
#include "profile/input/origin.h"
#include "profile/model/core_kinds.h"

#include <sys/stat.h>

static const char PERCENTAGES[] = "absolute relative";

#define DEFAULT_RECORDING "perf.data"

enum {
    OPTION_SYMFS = 0x1000,
    OPTION_KALLSYMS,
    OPTION_ARCHIVE,
    OPTION_SOURCE_DIR,
    OPTION_PID,
    OPTION_TID,
    OPTION_TIME,
    OPTION_REGION,
    OPTION_ON_CPU,
    OPTION_OFF_CPU,
    OPTION_WALL,
    OPTION_RAW_BRANCHES,
    OPTION_PERCENTAGE
};

static error_t parse_input(int key, char *argument, struct argp_state *state)
{
    struct input *input = state->input;
    struct input_options *options = &input->options;
    switch (key) {
    case 'i':
        if (options->path)
            vector_push(&input->more_paths, argument);
        options->path = options->path ?: argument;
        break;
    case 'k':
        options->vmlinux = argument;
        break;
    case OPTION_SYMFS:
        options->symfs = argument;
        break;
    case OPTION_KALLSYMS:
        options->kallsyms = argument;
        break;
    case OPTION_ARCHIVE:
        options->archive = argument;
        break;
    case OPTION_SOURCE_DIR:
        vector_push(&options->source_folders, argument);
        break;
    case 'f':
        break;
    case ARGP_KEY_ARG:
        /* Lets a wildcard after -i work. */
        if (!options->path || access(argument, F_OK) != 0)
            usage_fail(state, "unexpected '%s'; name the recording with -i", argument);
        vector_push(&input->more_paths, argument);
        break;
    case ARGP_KEY_END:
        options->path = options->path ?: DEFAULT_RECORDING;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp filter_parser;

static void keep_filter_words(struct input *input, int key, const char *argument)
{
    const struct argp_option *option = filter_parser.options;
    while (option->key != key)
        option++;
    if (key != OPTION_RAW_BRANCHES && key != OPTION_PERCENTAGE && key != OPTION_WALL)
        vector_push(&input->filter_words,
                    xformat("--%s%s%s", option->name, argument ? " " : "", argument ?: ""));
}

static error_t parse_filter(int key, char *argument, struct argp_state *state)
{
    struct filter *filter = &((struct input *)state->input)->filter;
    switch (key) {
    case 'c':
        text_split(argument, ",", &filter->comms);
        break;
    case 'd':
        text_split(argument, ",", &filter->objects);
        break;
    case 'S':
        text_split(argument, ",", &filter->symbols);
        vector_push(&filter->symbols, xstrdup(argument)); /* a C++ name may hold commas */
        break;
    case OPTION_RAW_BRANCHES:
        filter->keeps_raw_branches = true;
        break;
    case OPTION_PERCENTAGE:
        filter->has_relative_shares = usage_choice(state, "--percentage", argument, PERCENTAGES);
        break;
    case OPTION_REGION:
        vector_push(&filter->regions, xstrdup(argument));
        break;
    case OPTION_ON_CPU:
    case OPTION_OFF_CPU:
    case OPTION_WALL:
        filter->time_kind = TIME_ON_CPU + (key - OPTION_ON_CPU);
        break;
    case 'C':
        usage_check(state, error_in("--cpu", ranges_parse(argument, &filter->cpus)));
        break;
    case OPTION_PID:
        usage_check(state, error_in("--pid", ranges_parse(argument, &filter->pids)));
        break;
    case OPTION_TID:
        usage_check(state, error_in("--tid", ranges_parse(argument, &filter->tids)));
        break;
    case OPTION_TIME:
        usage_check(state, error_in("--time", filter_parse_times(filter, argument)));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    keep_filter_words(state->input, key, argument);
    return 0;
}

DECLARE_VALUES(parse_filter, {OPTION_PERCENTAGE, .words = PERCENTAGES});

static const struct argp input_parser = {
    .parser = parse_input,
    .options =
        (const struct argp_option[]){
            {"input", 'i', "FILE", 0,
             "A recording or an archive; - for standard input (default: " DEFAULT_RECORDING
             "). Several are merged by function",
             0},
            {"archive", OPTION_ARCHIVE, "FILE", 0,
             "Take binaries from this `perf archive` or `sonde archive` file", 0},
            {"symfs", OPTION_SYMFS, "DIR", 0,
             "Look for binaries and debug files under this folder first", 0},
            {"source-dir", OPTION_SOURCE_DIR, "DIR", 0,
             "Look for source files under DIR, and allow them for a recording that is not your own "
             "(may be repeated)",
             0},
            {"kallsyms", OPTION_KALLSYMS, "FILE", 0, "The recorded kernel's symbol table", 0},
            {"vmlinux", 'k', "FILE", 0, "The recorded kernel's image", 0},
            {"force", 'f', NULL, OPTION_HIDDEN, "perf needs this to read another user's file", 0},
            {0},
        },
};

static const struct argp filter_parser = {
    .parser = parse_filter,
    .options =
        (const struct argp_option[]){
            {"comms", 'c', "NAME,..", 0, "Only threads with these names", 0},
            {"pid", OPTION_PID, "PID,..", 0, "Only these processes", 0},
            {"tid", OPTION_TID, "TID,..", 0, "Only these threads", 0},
            {"dsos", 'd', "NAME,..", 0, "Only samples taken in these objects", 0},
            {"symbols", 'S', "NAME,..", 0, "Only samples taken in these functions", 0},
            {"percentage", OPTION_PERCENTAGE, "OF", 0,
             "In a text report with -c, -d, -S, --pid or --tid, shares are absolute (the default), "
             "or relative to what passes",
             0},
            {"cpu", 'C', "LIST", 0, "Only these CPUs, such as 0,2-3", 0},
            {"region", OPTION_REGION, "NAME", 0, "Only inside this region of <sonde/region.h>", 0},
            {"on-cpu", OPTION_ON_CPU, NULL, 0,
             "Of a recording made with --off-cpu: only running time", 0},
            {"off-cpu", OPTION_OFF_CPU, NULL, 0, "Only blocked and preempted time, added up", 0},
            {"wall", OPTION_WALL, NULL, 0, "Running, blocked and preempted time, added up", 0},
            {"raw-branches", OPTION_RAW_BRANCHES, NULL, 0,
             "Keep branch entries that are the interrupt handler's, or cannot be right", 0},
            {"time", OPTION_TIME, "RANGE", 0,
             "Only START,STOP in seconds, or a part such as 10%/2 or 0%-25%", 0},
            {0},
        },
};

void input_parse_arguments(const struct argp *parser, int argc, char **argv, void *options,
                           struct input *input, enum input_filters filters)
{
    const struct argp_child parts[] = {
        {parser, 0, NULL, 0},
        {&input_parser, 0, "Input:", 10},
        {filters == WITH_FILTERS ? &filter_parser : NULL, 0, "Filters:", 11},
        {0}};
    parse_arguments_in_parts(parts, (void *[]){options, input, input}, argc, argv);
}

int input_finish(struct input *input, struct error *error)
{
    input_cleanup(input);
    return finish(error);
}

void input_cleanup(struct input *input)
{
    filter_cleanup(&input->filter);
    strings_cleanup(&input->filter_words);
    vector_free(&input->more_paths);
    vector_free(&input->options.source_folders);
}

char *input_filter_text(const struct input *input)
{
    return input->filter_words.count ? text_join(&input->filter_words, " ") : NULL;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return first && second && stat(first, &a) == 0 && stat(second, &b) == 0 &&
           is_same_inode(&a, &b);
}

struct error *input_must_not_be(const struct input *input, const char *output)
{
    bool is_input = is_same_file(input->options.path, output);
    vector_each(path, &input->more_paths)
        is_input |= is_same_file(*path, output);
    return is_input ? error_new(ERROR_USAGE, "-o names the recording itself") : NULL;
}

struct error *input_must_be_one(const struct input *input)
{
    return input->more_paths.count ? error_new(ERROR_USAGE, "this command reads one recording")
                                   : NULL;
}

struct error *input_open(const struct input *input, struct recording **recording)
{
    heap_prefer_huge_pages(); /* page faults were a fifth of a report's time */
    struct error *error = recording_open(&input->options, recording);
    if (error && error->kind == ERROR_ABSENT && text_starts(error->message, DEFAULT_RECORDING ": "))
        replace_string(&error->message,
                       xformat("%s; make one with `sonde record -- COMMAND`, or name one with -i",
                               error->message));
    return error;
}

/* Of the many notes on one object, the first is enough. */
static void keep_new_notes(struct loaded_input *loaded, const struct profile *profile,
                           const char *path, struct intern_table *noted)
{
    OWNED(functions) struct functions functions;
    OWNED(vector) u32_vector events = {0};
    functions_load(&functions, profile, (struct function_options){0});
    sampled_events(profile, &events);
    vector_each(event, &events) {
        OWNED(strings) string_vector notes = {0};
        event_note_names(&functions, *event, false, &notes);
        vector_each(note, &notes)
            if (is_new_subject(noted, *note))
                vector_push(&loaded->merged_notes, xformat("%s: %s", path, *note));
    }
}

static struct error *load_merged(const struct input *input, const struct profile_options *options,
                                 struct function_options functions, struct loaded_input *loaded)
{
    OWNED(intern) struct intern_table noted = {0};
    struct input_options next = input->options;
    loaded->merger = merger_new(&loaded->profile);
    next.shared_store = merger_store(loaded->merger, next.symfs);
    for (size_t i = 0; i <= input->more_paths.count; i++) {
        OWNED(recording_free) struct recording *other = NULL;
        OWNED(profile) struct profile profile = {0};
        next.path = i ? input->more_paths.items[i - 1] : next.path;
        if (i)
            TRY(recording_open(&next, &other));
        struct recording *recording = other ?: loaded->recording;
        TRY(error_in(next.path, profile_load(&profile, recording, options)));
        recording_judge_origin(recording);
        if (!recording->is_own && loaded->recording->is_own) {
            loaded->recording->is_own = false;
            loaded->recording->why_not_own = "one of the recordings is not your own";
        }
        if (input->joins_core_kinds)
            profile_join_core_kinds(&profile);
        keep_new_notes(loaded, &profile, next.path, &noted);
        merger_add(loaded->merger, &profile, functions, input->keeps_files ? next.path : NULL);
        vector_each(note, &recording->notes)
            say("%s: %s", next.path, *note);
    }
    merger_finish(loaded->merger);
    return NULL;
}

/* Flow is by address, which the merging of samples by function would lose. */
static struct error *load_flows(const struct input *input, const struct profile_options *options,
                                struct loaded_input *loaded)
{
    TRY(profile_load(&loaded->profile, loaded->recording, options));
    struct input_options next = input->options;
    vector_each(path, &input->more_paths) {
        OWNED(recording_free) struct recording *other = NULL;
        OWNED(profile) struct profile profile = {0};
        next.path = *path;
        TRY(recording_open(&next, &other));
        if (!header_has_branch_stacks(other->header))
            return error_new(ERROR_UNSUPPORTED, "%s has no branch stacks; record with -b", *path);
        TRY(error_in(*path, profile_load(&profile, other, options)));
        uint64_t left_out = flow_merge(&loaded->profile, loaded->recording->modules, &profile);
        if (left_out)
            say("%s: left out %s branches in code that no build-id identifies", *path,
                text_of_count(left_out).text);
        vector_each(note, &other->notes)
            say("%s: %s", *path, *note);
    }
    return NULL;
}

struct error *input_load(struct input *input, struct profile_options options,
                         struct function_options functions, struct loaded_input *loaded)
{
    if (!loaded->recording)
        TRY(input_open(input, &loaded->recording));
    if ((options.counts_branches || options.is_for_flow) &&
        !header_has_branch_stacks(loaded->recording->header))
        return error_new(ERROR_UNSUPPORTED, "%s has no branch stacks; record with -b",
                         loaded->recording->path);
    options.filter = &input->filter;
    options.progress = progress_show;
    options.detail = function_detail(functions);
    TRY(!input->more_paths.count ? profile_load(&loaded->profile, loaded->recording, &options)
        : options.is_for_flow    ? load_flows(input, &options, loaded)
                                 : load_merged(input, &options, functions, loaded));
    if (!input->more_paths.count)
        recording_judge_origin(loaded->recording);
    if (input->joins_core_kinds)
        profile_join_core_kinds(&loaded->profile);
    functions_load(&loaded->functions, &loaded->profile, functions);
    coverage_measure(&loaded->coverage, &loaded->functions);
    progress_clear();
    if (!loaded->merger)
        say_notes(&loaded->recording->notes);
    if (!loaded->coverage.samples)
        say(!loaded->recording->totals.samples ? "the recording has no samples"
            : filter_is_set(&input->filter)    ? "no sample passes the filters"
                                               : "no sample has a branch to show");
    return NULL;
}

void loaded_input_notes(const struct loaded_input *loaded, const u32_vector *events,
                        bool counts_hidden, string_vector *notes)
{
    events_add_notes(&loaded->functions, events,
                     (struct note_options){recording_stack_dump_size(loaded->recording),
                                           counts_hidden, .skips_names = loaded->merger},
                     notes);
    vector_each(note, &loaded->merged_notes)
        vector_push(notes, xstrdup(*note));
}

struct error *loaded_input_event(const struct loaded_input *loaded, const char *name,
                                 uint32_t *index)
{
    OWNED(strings) string_vector sampled = {0};
    const struct profile_event *chosen = NULL;
    vector_each(event, &loaded->profile.events) {
        if (event->weight.samples)
            vector_push(&sampled, xstrdup(event->event->name));
        if ((!name || event_is_named(event->event, name)) &&
            (!chosen || (!chosen->weight.samples && event->weight.samples)))
            chosen = event;
    }
    OWNED(free) char *choices = text_join(&sampled, ", ");
    if (!chosen)
        return error_new(ERROR_USAGE, "the recording has no event '%s'; it has %s", name, choices);
    if (!name && sampled.count > 1)
        say("using %s; --event chooses among %s", chosen->event->name, choices);
    *index = (uint32_t)(chosen - loaded->profile.events.items);
    return NULL;
}

void loaded_input_cleanup(struct loaded_input *loaded)
{
    coverage_cleanup(&loaded->coverage);
    functions_cleanup(&loaded->functions);
    profile_cleanup(&loaded->profile);
    recording_free(loaded->recording);
    merger_free(loaded->merger);
    strings_cleanup(&loaded->merged_notes);
}
