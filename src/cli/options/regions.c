#include "cli/options/regions.h"

#include "cli/command.h"

static const char SCOPES[] = "process thread";

enum {
    OPTION_PAUSED = 0x500,
    OPTION_REGIONS,
    OPTION_NO_REGIONS,
    OPTION_FILTER,
    OPTION_SCOPE,
    OPTION_FUNCTION,
    OPTION_CONTROL,
};

static const struct argp_option option_list[] = {
    {NULL, 0, NULL, 0, "Measuring part of a run:", 0},
    {"paused", OPTION_PAUSED, NULL, 0,
     "Start with events off, until the program calls prctl(PR_TASK_PERF_EVENTS_ENABLE)", 0},
    {"regions", OPTION_REGIONS, NULL, 0,
     "Follow prctl switches and named regions even if the executable shows no sign of them", 0},
    {"no-regions", OPTION_NO_REGIONS, NULL, 0, "Ignore prctl switches and named regions", 0},
    {"seccomp-regions", OPTION_FILTER, NULL, 0,
     "Follow them through a seccomp filter, also where the tracepoint could be used", 0},
    {"region-scope", OPTION_SCOPE, "SCOPE", 0,
     "What a prctl switches: process (the default) or thread", 0},
    {"region-function", OPTION_FUNCTION, "SYMBOL", 0, "Measure only inside this function", 0},
    {"control", OPTION_CONTROL, "fifo:CTL[,ACK]", 0,
     "Read enable, disable, ping and stop from a FIFO, or from fd:N[,N]", 0},
    {"delay", 'D', "MS", 0,
     "Start measuring after MS milliseconds; -1 waits for --control; 10-20,50-90 gives windows", 0},
    {0},
};

static bool parse_windows(struct region_settings *settings, const char *text)
{
    OWNED(vector) ranges windows = {0};
    if (!succeeded(ranges_parse(text, &windows)) || windows.count > ARRAY_SIZE(settings->windows))
        return false;
    uint64_t earliest = 0;
    vector_each(window, &windows) {
        if (window->first < earliest || window->last > INT32_MAX ||
            (window->first == window->last && strpbrk(text, "-,")))
            return false;
        earliest = window->last;
        settings->windows[settings->window_count++] =
            (struct range){window->first, strchr(text, '-') ? window->last : UINT64_MAX};
    }
    return windows.count;
}

static void parse_delay(struct argp_state *state, struct region_settings *settings,
                        const char *text)
{
    settings->window_count = 0;
    settings->starts_disabled = !text_equal(text, "0");
    if (settings->starts_disabled && !text_equal(text, "-1") && !parse_windows(settings, text))
        usage_fail(state,
                   "-D takes milliseconds, -1, or up to %zu rising windows such "
                   "as 10-20,50-90, not '%s'",
                   ARRAY_SIZE(settings->windows), text);
}

static void check_settings(struct argp_state *state, const struct region_settings *settings)
{
    const char *mistake = NULL;
    if (settings->starts_paused && settings->calls == CALLS_NEVER && !settings->control)
        mistake = "with --paused and --no-regions, nothing would ever be measured";
    else if (settings->function &&
             (settings->starts_paused || settings->starts_disabled || settings->control))
        mistake = "--region-function excludes --paused, -D and --control";
    else if (settings->function && !*settings->function)
        mistake = "--region-function needs the name of a function";
    if (mistake)
        usage_fail(state, "%s", mistake);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct region_settings *settings = state->input;
    switch (key) {
    case OPTION_PAUSED:
        settings->starts_paused = true;
        break;
    case OPTION_REGIONS:
    case OPTION_NO_REGIONS:
        settings->calls = key == OPTION_REGIONS ? CALLS_ALWAYS : CALLS_NEVER;
        break;
    case OPTION_FILTER:
        settings->calls = CALLS_BY_FILTER;
        break;
    case OPTION_SCOPE:
        settings->has_thread_scope = usage_choice(state, "--region-scope", argument, SCOPES);
        break;
    case OPTION_FUNCTION:
        if (settings->function)
            usage_fail(state, "--region-function can be given only once");
        settings->function = argument;
        break;
    case OPTION_CONTROL:
        settings->control = argument;
        break;
    case 'D':
        parse_delay(state, settings, argument);
        break;
    case ARGP_KEY_END:
        check_settings(state, settings);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

DECLARE_VALUES(parse_option, {OPTION_SCOPE, .words = SCOPES});

const struct argp region_parser = {.options = option_list, .parser = parse_option};
