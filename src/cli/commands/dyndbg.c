#include "cli/command.h"
#include "cli/options/duration.h"
#include "klog/dyndbg/query.h"
#include "os/clock.h"
#include "record/workload/workload.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

static const char ACTIONS[] = "on off list";

enum { OPTION_FIELD = 256, OPTION_FOR = OPTION_FIELD + SITE_ANY_FIELD, OPTION_ON, OPTION_JSON };
enum action { ACTION_ON = DEBUG_ON, ACTION_OFF = DEBUG_OFF, ACTION_LIST, ACTION_UNSAID };

struct dyndbg_arguments {
    enum action action;
    site_terms terms;
    const char *saved_copy;
    char **command;
    uint64_t duration_ns;
    bool is_dry_run, lists_only_on, as_json;
};

static json_t *site_to_json(const struct debug_site *site)
{
    return json_pack("{sososososososbso}", "module", json_text(site->module), "file",
                     json_text(site->file), "line", json_count(site->line), "function",
                     json_text(site->function), "format", json_text(site->format), "flags",
                     json_text(site->flags), "on", debug_site_is_on(site), "class",
                     json_text(site->class_name));
}

static void print_site(const struct debug_site *site)
{
    int length = (int)strlen(site->format) - text_ends(site->format, "\n");
    text_line(stdout, "%-3s  %s:%u  [%s] %s  \"%.*s\"", debug_site_is_on(site) ? "on" : "off",
              site->file, site->line, site->module, site->function, length, site->format);
}

static void list(const struct dyndbg_arguments *options, const debug_sites *sites)
{
    json_auto_t *rows = json_array();
    vector_each(site, sites) {
        if (!site->is_chosen || (options->lists_only_on && !debug_site_is_on(site)))
            continue;
        if (options->as_json)
            json_array_append_new(rows, site_to_json(site));
        else
            print_site(site);
    }
    if (options->as_json)
        print_json(json_pack("{sO}", "sites", rows));
}

static void say_outcome(const char *verb, const debug_sites *sites, enum debug_change change)
{
    const char *state = change == DEBUG_ON ? "on" : "off";
    size_t chosen = 0, changed = 0;
    vector_each(site, sites) {
        chosen += site->is_chosen;
        changed += debug_site_needs(site, change);
    }
    OWNED(free) char *rest = xformat(" (%zu %s already)", chosen - changed, state);
    say("%s %s %zu site%s%s%s", verb, state, changed, changed == 1 ? "" : "s",
        chosen > changed ? rest : "",
        change == DEBUG_ON ? "; `dmesg --follow` shows what they print" : "");
}

static void print_commands(const debug_sites *sites, enum debug_change change)
{
    vector_each(site, sites)
        if (debug_site_needs(site, change)) {
            OWNED(free) char *command = debug_site_command(sites, site, change);
            text_line(stdout, "%s", command);
        }
    say_outcome("would switch", sites, change);
}

/* A process of its own puts the flags back when `lifeline` closes, so even SIGKILL leaves none. */
struct restorer {
    pid_t pid;
    int lifeline;
};

static struct error *restorer_start(struct restorer *restorer, const char *control,
                                    const debug_sites *sites, enum debug_change change)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno("cannot make a pipe");
    OWNED(close) int far_end = ends[0];
    restorer->lifeline = ends[1];
    restorer->pid = fork();
    if (restorer->pid == 0) {
        setsid();
        close(restorer->lifeline);
        (void)!read(far_end, &(char){0}, 1);
        _exit(finish(error_in("the earlier flags are not all back",
                              debug_sites_restore(control, sites, change))));
    }
    return restorer->pid < 0 ? error_errno("cannot start a process") : NULL;
}

static bool restorer_finish(struct restorer *restorer)
{
    int status = -1;
    close_cleanup(&restorer->lifeline);
    return restorer->pid > 0 && waitpid(restorer->pid, &status, 0) > 0 && status == 0;
}

static struct error *change_for_a_while(const struct dyndbg_arguments *options, const char *control,
                                        const debug_sites *sites, int *status)
{
    enum debug_change change = (enum debug_change)options->action;
    OWNED(workload) struct workload workload = WORKLOAD_INIT(say_text);
    TRY(workload_prepare(&workload, options->command));
    struct restorer restorer = {.lifeline = -1};
    OWNED(error_free)
    struct error *error = restorer_start(&restorer, control, sites, change)
                              ?: debug_sites_change(control, sites, change);
    if (!error) {
        say_outcome("switched", sites, change);
        error = workload_start(&workload);
    }
    if (!error)
        workload_await(&workload, options->duration_ns);
    bool is_restored = restorer_finish(&restorer);
    if (is_restored && !error)
        say("the earlier flags are back");
    *status = error ? workload.status : workload_wait(&workload) ?: !is_restored;
    return TAKE(error);
}

static struct error *act(struct dyndbg_arguments *options, int *status)
{
    const char *control = options->saved_copy;
    if (!control)
        TRY(dyndbg_control_path(&control));
    OWNED(debug_sites) debug_sites sites = {0};
    TRY(debug_sites_read(control, &sites));
    TRY(debug_sites_choose(&sites, &options->terms));
    enum debug_change change = (enum debug_change)options->action;
    if (options->action == ACTION_LIST) {
        list(options, &sites);
    } else if (options->is_dry_run) {
        print_commands(&sites, change);
    } else if (access(control, W_OK) != 0) {
        return error_errno("switching messages needs root (use sudo): cannot write %s", control);
    } else if (options->command || options->duration_ns) {
        return change_for_a_while(options, control, &sites, status);
    } else {
        TRY(debug_sites_change(control, &sites, change));
        say_outcome("switched", &sites, change);
    }
    return NULL;
}

static const char *find_conflict(const struct dyndbg_arguments *options)
{
    if (options->action == ACTION_UNSAID)
        return "use `sonde dyndbg list`, `on` or `off`";
    if (options->action == ACTION_LIST)
        return options->command || options->duration_ns ? "--for and a command go with on and off"
                                                        : NULL;
    if (!options->terms.count)
        return "name a module, function, file or message; '*' is every site";
    if (options->saved_copy && !options->is_dry_run)
        return "a saved copy cannot be switched; add --dry-run";
    return options->as_json || options->lists_only_on ? "--json and --on go with list" : NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct dyndbg_arguments *options = state->input;
    switch (key) {
    case OPTION_FIELD ... OPTION_FIELD + SITE_MESSAGE:
        vector_push(&options->terms, (struct site_term){key - OPTION_FIELD, argument});
        break;
    case OPTION_FOR:
        options->duration_ns = usage_duration(state, "--for", argument);
        break;
    case OPTION_ON:
        options->lists_only_on = true;
        break;
    case OPTION_JSON:
        options->as_json = true;
        break;
    case 'n':
        options->is_dry_run = true;
        break;
    case 'i':
        options->saved_copy = argument;
        break;
    case ARGP_KEY_ARG:
        if (state->quoted) {
            options->command = state->argv + state->next - 1;
            state->next = state->argc;
        } else if (options->action == ACTION_UNSAID) {
            options->action = usage_choice(state, "the first word", argument, ACTIONS);
        } else {
            vector_push(&options->terms, (struct site_term){SITE_ANY_FIELD, argument});
        }
        break;
    case ARGP_KEY_END:
        if (find_conflict(options))
            usage_fail(state, "%s", find_conflict(options));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

DECLARE_VALUES(parse_option, {ARGP_KEY_ARG, "", .words = ACTIONS});

static int run(int argc, char **argv)
{
    static const struct argp_option option_list[] = {
        {"module", OPTION_FIELD + SITE_MODULE, "GLOB", 0, "Sites in these modules", 0},
        {"function", OPTION_FIELD + SITE_FUNCTION, "GLOB", 0, "Sites in these functions", 0},
        {"file", OPTION_FIELD + SITE_FILE, "PATH[:LINES]", 0,
         "Sites in this file or folder, such as rxe_qp.c:100-250", 0},
        {"message", OPTION_FIELD + SITE_MESSAGE, "TEXT", 0,
         "Sites that print this: a few words, or a line from the log", 0},
        {"for", OPTION_FOR, "TIME", 0, "Put the earlier flags back after this long, such as 30s",
         0},
        {"dry-run", 'n', NULL, 0, "Print the lines for the control file, and change nothing", 0},
        {"input", 'i', "FILE", 0, "Read a saved copy of the control file", 0},
        {"on", OPTION_ON, NULL, 0, "list: only the sites that are on", 0},
        {"json", OPTION_JSON, NULL, 0, "list: print one JSON document", 0},
        {0},
    };
    static const struct argp parser = {
        option_list,
        parse_option,
        "list [WORD...]\non WORD... [-- COMMAND...]\noff WORD... [-- COMMAND...]",
        .doc = "Switch the kernel's debug messages while it runs. A WORD is a module, a function, "
               "a file or a message: the first of these that matches. With a COMMAND, the earlier "
               "flags come back when it ends.\vExamples:\n"
               "  sonde dyndbg list rdma_rxe\n"
               "  sonde dyndbg on --function mlx5_poll_one --for 30s\n"
               "  sonde dyndbg on 'no MR matches rkey' -- ./client",
    };
    struct dyndbg_arguments options = {.action = ACTION_UNSAID};
    parse_arguments(&parser, argc, argv, &options);
    int program_status = 0, status = finish(act(&options, &program_status));
    vector_free(&options.terms);
    return program_status ?: status;
}

COMMAND(95, "dyndbg", "List the kernel's debug messages, and switch them on or off", run);
