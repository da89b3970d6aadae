#include "cli/command.h"

#include "base/format/choice.h"

/* The linker provides the ends of the section that COMMAND fills. */
extern const struct command *const first_command[] __asm__("__start_sonde_commands");
extern const struct command *const end_of_commands[] __asm__("__stop_sonde_commands");

/* The nearest spelling would mislead: `evlist` is not `list`. */
static const char PERF_ONLY[] =
    "bench buildid-cache buildid-list c2c config daemon data evlist ftrace inject iostat kallsyms "
    "kmem kvm kwork lock mem probe sched test timechart trace";

static int by_rank(const void *a, const void *b)
{
    return COMPARE((*(const struct command *const *)a)->rank,
                   (*(const struct command *const *)b)->rank);
}

void commands_list(command_list *commands)
{
    vector_append(commands, first_command, (size_t)(end_of_commands - first_command));
    vector_sort(commands, by_rank);
}

struct error *command_find(const char *name, const struct command **command)
{
    OWNED(vector) command_list commands = {0};
    OWNED(strings) string_vector names = {0}, perf_names = {0};
    commands_list(&commands);
    vector_each(known, &commands) {
        if (text_equal((*known)->name, name)) {
            *command = *known;
            return NULL;
        }
        vector_push(&names, xstrdup((*known)->name));
    }
    text_split(PERF_ONLY, " ", &perf_names);
    vector_each(perf_name, &perf_names)
        if (text_equal(*perf_name, name))
            return error_new(
                ERROR_USAGE,
                "'%s' is a command of perf; docs/reference/perf.md in Sonde's manual says what "
                "takes its place",
                name);
    text_split("help --help version --version", " ", &names);
    const char *nearest = choice_nearest(name, &names);
    return nearest ? error_new(ERROR_USAGE, "no command '%s'; did you mean '%s'?", name, nearest)
                   : error_new(ERROR_USAGE, "no command '%s'; `sonde --help` lists them", name);
}

int command_run(const struct command *command, int argc, char **argv)
{
    static char title[32];
    snprintf(title, sizeof(title), "sonde %s", command->name);
    argv[0] = title;
    return command->run(argc, argv);
}
