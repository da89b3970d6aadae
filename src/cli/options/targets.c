#include "cli/options/targets.h"

#include "cli/options/duration.h"
#include "os/cpu_list.h"

enum { OPTION_DURATION = 0x500 };

static const struct argp_option option_list[] = {
    {"pid", 'p', "PID,..", 0, "Running processes, with the threads and children that they start",
     0},
    {"tid", 't', "TID,..", 0, "Only these running threads", 0},
    {"all-cpus", 'a', NULL, 0, "Everything on the machine", 0},
    {"cpu", 'C', "LIST", 0, "Only these CPUs, such as 0,2-3", 0},
    {"cgroup", 'G', "NAME", 0, "Everything in a cgroup, such as system.slice/nginx.service", 0},
    {"duration", OPTION_DURATION, "TIME", 0, "Stop after this long, such as 10, 500ms or 2m", 0},
    {0},
};

static void parse_tasks(const struct argp_state *state, const char *option, const char *list,
                        u32_vector *tasks)
{
    OWNED(strings) string_vector words = {0};
    text_split(list, ", \n", &words);
    if (!words.count)
        usage_fail(state, "%s was given an empty list", option);
    vector_each(word, &words)
        vector_push(tasks, (uint32_t)usage_number(state, option, *word, 1, INT32_MAX));
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct targets *targets = state->input;
    switch (key) {
    case 'p':
        parse_tasks(state, "-p", argument, &targets->pids);
        break;
    case 't':
        parse_tasks(state, "-t", argument, &targets->tids);
        break;
    case 'a':
        targets->is_system_wide = true;
        break;
    case 'C':
        usage_check(state, error_in("-C", cpu_list_parse(argument, &targets->cpus)));
        break;
    case 'G':
        if (targets->cgroup)
            usage_fail(state, "-G takes one cgroup");
        targets->cgroup = argument;
        targets->is_system_wide = true;
        break;
    case OPTION_DURATION:
        targets->duration_ns = usage_duration(state, "--duration", argument);
        break;
    case ARGP_KEY_END:
        if (targets->is_system_wide && targets_has_tasks(targets))
            usage_fail(state, "-p and -t exclude -a and -G");
        targets->is_system_wide |= targets->cpus.count && !targets_has_tasks(targets);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp target_parser = {.options = option_list, .parser = parse_option};
