#include "view/text/report.h"
#include "cli/options/input.h"
#include "profile/model/core_kinds.h"
#include "view/text/flow_report.h"
#include "view/tui/browser.h"
#include "view/tui/terminal.h"

#include <sys/ioctl.h>

static const char CALL_GRAPH_WORDS[] = "none caller callee graph function percent";

enum {
    OPTION_JSON = 256,
    OPTION_STDIO,
    OPTION_TUI,
    OPTION_BLOCKS,
    OPTION_LOOPS,
    OPTION_NO_BRANCH_STACK,
    OPTION_ALL,
    OPTION_CALLERS,
    OPTION_CALLEES,
    OPTION_CHILDREN,
    OPTION_NO_CHILDREN,
    OPTION_INLINE,
    OPTION_NO_INLINE,
    OPTION_PERCENT_LIMIT
};
enum { SCREEN_LINES = 40, SCREEN_COLUMNS = 100, FEWEST_ROWS = 5, FLOW_ROWS = 30 };

struct report_arguments {
    struct input input;
    struct report_options report;
    const char *event;
    bool as_json, shows_all, shows_inlined, has_sort, has_trees, has_tree_limit, asked_for_totals;
    bool asked_for_text, asked_for_branches, browses, shows_flow;
    enum flow_view flow;
};

static const struct argp_option option_list[] = {
    {"sort", 's', "KEY,..", 0,
     "Group by comm, pid, tid, dso, symbol, srcline, cpu, region, state or file (default: "
     "symbol,dso)",
     0},
    {"callers", OPTION_CALLERS, NULL, 0, "Under each row, the tree of its callers", 0},
    {"callees", OPTION_CALLEES, NULL, 0, "Under each row, the tree of its callees", 0},
    {"call-graph", 'g', "SPEC", OPTION_ARG_OPTIONAL,
     "perf's spelling: `caller` is --callees, `callee` is --callers, `none` is no tree, and a "
     "number is the least percentage shown",
     0},
    {"children", OPTION_CHILDREN, NULL, 0, "Order rows by total share, callees included", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Count only a row's own samples", 0},
    {"inline", OPTION_INLINE, NULL, OPTION_HIDDEN, "The default", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Leave inlined functions out of trees", 0},
    {"percent-limit", OPTION_PERCENT_LIMIT, "PERCENT", 0, "Every row with at least this share", 0},
    {"all", OPTION_ALL, NULL, 0, "Every row with samples of its own", 0},
    {"branch-stack", 'b', NULL, 0,
     "Count taken branches by source and target; --sort then takes keys such as symbol_from, "
     "srcline_to and mispredict",
     0},
    {"no-branch-stack", OPTION_NO_BRANCH_STACK, NULL, OPTION_HIDDEN, "The default", 0},
    {"blocks", OPTION_BLOCKS, NULL, 0, "From branch stacks, the hottest straight-line code", 0},
    {"loops", OPTION_LOOPS, NULL, 0, "From branch stacks, the hottest loops", 0},
    {"show-nr-samples", 'n', NULL, 0, "Add a column of sample counts", 0},
    {"event", 'e', "NAME", 0, "Only this event", 0},
    {"json", OPTION_JSON, NULL, 0, "Print one JSON document", 0},
    {"stdio", OPTION_STDIO, NULL, 0, "Print text, also on a terminal", 0},
    {"tui", OPTION_TUI, NULL, OPTION_HIDDEN, "The default on a terminal", 0},
    {0},
};

static void apply_tree_word(struct argp_state *state, struct report_arguments *options,
                            const char *word)
{
    double percent;
    if (text_to_double(word, &percent)) {
        percent = usage_percent(state, "-g", word);
        options->report.tree_percent_limit =
            options->has_tree_limit ? options->report.tree_percent_limit : percent;
        options->has_tree_limit = true;
        return;
    }
    if (text_equal(word, "folded"))
        usage_fail(state, "for folded stacks use `sonde export`");
    /* The last three are perf's names for what is always so. */
    static const enum report_trees trees[] = {TREES_NONE, TREES_CALLEES, TREES_CALLERS};
    size_t index = usage_choice(state, "-g", word, CALL_GRAPH_WORDS);
    if (index < ARRAY_SIZE(trees))
        options->report.trees = trees[index];
}

/* As in perf, the value may also be the next word. */
static void parse_trees(struct argp_state *state, struct report_arguments *options,
                        const char *spec)
{
    if (!spec && state->next < state->argc && state->argv[state->next][0] != '-')
        spec = state->argv[state->next++];
    OWNED(strings) string_vector words = {0};
    text_split(spec ?: "", ",", &words);
    options->has_trees = true;
    vector_each(word, &words)
        apply_tree_word(state, options, *word);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct report_arguments *options = state->input;
    struct report_options *report = &options->report;
    switch (key) {
    case 's':
        usage_check(state, sort_keys_parse(argument, &report->keys));
        options->has_sort = true;
        break;
    case 'g':
        parse_trees(state, options, argument);
        break;
    case OPTION_CALLERS:
        parse_trees(state, options, "callee");
        break;
    case OPTION_CALLEES:
        parse_trees(state, options, "caller");
        break;
    case OPTION_CHILDREN:
    case OPTION_NO_CHILDREN:
        report->shows_totals = options->asked_for_totals = key == OPTION_CHILDREN;
        break;
    case OPTION_INLINE:
    case OPTION_NO_INLINE:
        options->shows_inlined = key == OPTION_INLINE;
        break;
    case OPTION_PERCENT_LIMIT:
        report->percent_limit = usage_percent(state, "--percent-limit", argument);
        options->shows_all = true;
        break;
    case OPTION_ALL:
        options->shows_all = true;
        break;
    case 'b':
    case OPTION_NO_BRANCH_STACK:
        options->asked_for_branches = key == 'b';
        break;
    case OPTION_BLOCKS:
    case OPTION_LOOPS:
        options->shows_flow = true;
        options->flow = key == OPTION_LOOPS ? FLOW_LOOPS : FLOW_BLOCKS;
        break;
    case 'n':
        report->shows_samples = true;
        break;
    case 'e':
        options->event = argument;
        break;
    case OPTION_JSON:
        options->as_json = true;
        break;
    case OPTION_STDIO:
    case OPTION_TUI:
        options->asked_for_text = key == OPTION_STDIO;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

DECLARE_VALUES(parse_option, {'s', .list = sort_key_names}, {'g', .words = CALL_GRAPH_WORDS});

static void settle_defaults(struct report_arguments *options)
{
    struct report_options *report = &options->report;
    if (options->asked_for_branches && !options->has_sort)
        report->keys = (struct sort_keys){{SORT_SYMBOL_FROM, SORT_SYMBOL_TO, SORT_DSO_FROM}, 3};
    options->asked_for_branches |= sort_keys_are_of_branches(&report->keys);
    if (options->asked_for_branches) {
        report->trees = TREES_NONE;
        report->shows_totals = options->asked_for_totals = false;
        options->asked_for_text = true;
    }
    if (options->has_trees && report->trees == TREES_OVERVIEW)
        report->trees = report->shows_totals ? TREES_CALLEES : TREES_CALLERS;
    if (options->as_json || (options->has_sort && !options->has_trees))
        report->trees = TREES_NONE;
    if (options->as_json)
        report->shows_totals = options->asked_for_totals;
    report->sorts_by_total =
        options->asked_for_totals || (report->trees == TREES_CALLEES && report->shows_totals);
    if (!options->has_tree_limit)
        report->tree_percent_limit = report->percent_limit > 0 ? report->percent_limit : 0.5;
    options->shows_all |= options->as_json || options->has_sort || options->has_trees;
    options->browses = !options->asked_for_text && !options->shows_all && !report->shows_samples &&
                       terminal_is_usable();
    options->input.keeps_files = sort_keys_have(&report->keys, SORT_FILE);
    /* JSON lists the events as they were recorded, unless one is asked for. */
    options->input.joins_core_kinds =
        options->event ? !names_core_kind(options->event) : !options->as_json;
    /* A chosen function's total needs the samples of its callees. */
    struct filter *filter = &options->input.filter;
    bool chooses_rows =
        filter->symbols.count ||
        (filter->objects.count && (options->asked_for_totals || options->has_trees));
    filter->matches_callers = chooses_rows && report->shows_totals &&
                              !filter->has_relative_shares && !options->browses &&
                              !options->shows_flow;
    report->sorts_by_total |= filter->matches_callers && filter->symbols.count;
}

static void fit_to_screen(struct report_arguments *options, const struct profile_event *event,
                          size_t events, size_t note_lines)
{
    struct report_options *report = &options->report;
    struct winsize screen = {0};
    bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_col;
    report->columns = is_terminal ? screen.ws_col : options->shows_all ? 0 : SCREEN_COLUMNS;
    bool has_overview = report->trees == TREES_OVERVIEW && event->event->has_stacks;
    size_t lines = (is_terminal ? MAX(screen.ws_row, 2) - 2U : SCREEN_LINES),
           overhead = has_overview ? 6 : 4;
    lines = (lines - MIN(lines, note_lines)) / events;
    lines = MAX(lines, overhead + (has_overview ? 2 : 1) * FEWEST_ROWS) - overhead;
    report->tree_lines = has_overview ? lines * 11 / 20 : 0;
    report->max_rows = options->shows_all ? 0 : lines - report->tree_lines;
}

static void print_text(struct report_arguments *options, const struct loaded_input *loaded,
                       const u32_vector *events, const string_vector *notes)
{
    size_t note_lines = notes->count > 0;
    struct winsize screen = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
    vector_each(note, notes)
        note_lines += screen.ws_col ? howmany(strlen(*note), screen.ws_col) : 1;
    vector_each(index, events) {
        const struct profile_event *event = &loaded->profile.events.items[*index];
        OWNED(table) struct table table;
        table_build(&table, &loaded->functions, *index, &options->report.keys);
        fit_to_screen(options, event, events->count, note_lines);
        fputs(index > events->items ? "\n" : "", stdout);
        report_print_heading(stdout, &loaded->profile, event);
        fputc('\n', stdout);
        report_print_text(stdout, &table, event, &options->report);
    }
    fputs(notes->count ? "\n" : "", stdout);
    vector_each(note, notes) {
        text_print(stdout, *note);
        putchar('\n');
    }
}

static void print_as_json(const struct report_arguments *options, const struct loaded_input *loaded,
                          const u32_vector *events, const string_vector *notes)
{
    json_t *list = json_array();
    vector_each(index, events) {
        OWNED(table) struct table table;
        table_build(&table, &loaded->functions, *index, &options->report.keys);
        json_array_append_new(
            list, report_to_json(&table, &loaded->profile.events.items[*index], &options->report));
    }
    print_json(json_pack("{soso}", "events", list, "cpu_time",
                         cpu_coverage_to_json(&loaded->profile.cpu_coverage)));
    say_notes(notes);
}

static struct error *browse(const struct report_arguments *options,
                            const struct loaded_input *loaded, uint32_t event,
                            const string_vector *notes)
{
    OWNED(vector) string_vector all_notes = {0};
    vector_append(&all_notes, loaded->recording->notes.items, loaded->recording->notes.count);
    vector_append(&all_notes, notes->items, notes->count);
    OWNED(free)
    char *title = loaded->merger ? xformat("%zu recordings", options->input.more_paths.count + 1)
                                 : xstrdup(options->input.options.path);
    OWNED(free) char *filter = input_filter_text(&options->input);
    if (filter)
        replace_string(&title, xformat("%s %s", title, filter));
    TRY(terminal_open(STDIN_FILENO, STDOUT_FILENO));
    browser_run(&(struct browser_input){
        &loaded->functions, &all_notes, title, event, .sorts_by_total = options->asked_for_totals,
        .hides_inlined = !options->shows_inlined, .recording = loaded->recording});
    terminal_close();
    say_notes(notes);
    return NULL;
}

static struct error *report_flow(struct report_arguments *options)
{
    OWNED(loaded_input) struct loaded_input loaded = {0};
    TRY(input_load(&options->input,
                   (struct profile_options){.keeps_flow = true, .is_for_flow = true},
                   (struct function_options){.source_lines = true}, &loaded));
    if (options->as_json)
        print_json(flow_to_json(&loaded.functions, options->flow));
    else
        flow_print_text(stdout, &loaded.functions, options->flow,
                        options->shows_all ? 0 : FLOW_ROWS);
    return NULL;
}

static struct error *report(struct report_arguments *options)
{
    const struct report_options *view = &options->report;
    OWNED(loaded_input) struct loaded_input loaded = {0};
    struct profile_options keep = {
        .keeps_stacks = view->shows_totals || view->trees != TREES_NONE,
        .keeps_threads = options->browses || sort_keys_have(&view->keys, SORT_PID) ||
                         sort_keys_have(&view->keys, SORT_TID),
        .keeps_cpus = sort_keys_have(&view->keys, SORT_CPU),
        .counts_branches = options->asked_for_branches,
        .keeps_flow = options->browses,
    };
    TRY(input_open(&options->input, &loaded.recording));
    bool has_stacks = false, shows_waits = false;
    vector_each(event, &loaded.recording->header->events) {
        has_stacks |= (*event)->has_stacks;
        shows_waits |= event_is_wait(*event) && !options->as_json;
    }
    keep.keeps_stacks |= shows_waits;
    struct function_options functions = {(options->shows_inlined || options->browses) &&
                                             view->trees != TREES_NONE && has_stacks,
                                         sort_keys_need_lines(&view->keys)};
    TRY(input_load(&options->input, keep, functions, &loaded));
    loaded.profile.counts_waits_in_user_code = shows_waits;

    OWNED(vector) u32_vector events = {0};
    if (options->event)
        TRY(loaded_input_event(&loaded, options->event, vector_at(&events, 0)));
    for (uint32_t i = 0; !options->event && i < loaded.profile.events.count; i++) {
        const struct profile_event *event = &loaded.profile.events.items[i];
        if (event->weight.samples || (options->as_json && event->event->role != EVENT_SIDEBAND))
            vector_push(&events, i);
    }
    OWNED(strings) string_vector notes = {0};
    loaded_input_notes(&loaded, &events, !options->browses, &notes);
    if (options->browses && events.count)
        return browse(options, &loaded, events.items[0], &notes);
    if (options->as_json)
        print_as_json(options, &loaded, &events, &notes);
    else
        print_text(options, &loaded, &events, &notes);
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc =
            "Show where the time went. On a terminal this opens a browser, where ? lists the keys; "
            "options that shape the table print text instead.\vExamples:\n"
            "  sonde report                       browse functions, call trees and code\n"
            "  sonde report --stdio               the hottest functions and call paths\n"
            "  sonde report --callers -S malloc   who calls malloc\n"
            "  sonde report --sort srcline        the hottest source lines",
    };
    struct report_arguments options = {
        .report = {.keys = {{SORT_SYMBOL, SORT_DSO}, 2},
                   .trees = TREES_OVERVIEW,
                   .shows_totals = true},
        .shows_inlined = true,
    };
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITH_FILTERS);
    settle_defaults(&options);
    return input_finish(&options.input,
                        options.shows_flow ? report_flow(&options) : report(&options));
}

COMMAND(20, "report", "Show where the time went", run);
