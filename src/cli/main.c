#include "cli/completion.h"
#include "cli/manual.h"
#include "os/guards.h"
#include "os/parallel.h"
#include "record/workload/witness.h"
#include "store/debuginfod.h"

#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>

static int run_command(int count, char **words)
{
    const struct command *command;
    struct error *error = command_find(words[0], &command);
    return error ? finish(error) : command_run(command, count, words);
}

static int print_help(char *name)
{
    static char help[] = "--help";
    if (name)
        return run_command(2, (char *[]){name, help, NULL});
    overview_print(stdout);
    return finish(NULL);
}

static int print_manual(const char *name)
{
    const struct command *command = NULL;
    struct error *error = name ? command_find(name, &command) : NULL;
    return error ? finish(error) : manual_print(command);
}

static int dispatch(int count, char **words)
{
    const char *first = words[0];
    if (text_equal(first, "--version") || text_equal(first, "version")) {
        puts(VERSION_LINE);
        return finish(NULL);
    }
    if (text_equal(first, "--help") || text_equal(first, "-h") || text_equal(first, "help"))
        return print_help(words[1]);
    if (text_equal(first, "--manual"))
        return print_manual(words[1]);
    if (text_equal(first, "--complete"))
        return completion_print(count - 1, words + 1);
    if (text_equal(first, WITNESS_FLAG) && count > 1)
        witness_main(words[1]);
    if (text_equal(first, "--check-usage") && count > 1) {
        parse_hooks.only_parses = true;
        return dispatch(count - 1, words + 1);
    }
    return run_command(count, words);
}

/*
 * A shell ends a loop on Ctrl-C only if its child has died by SIGINT. The first process of a
 * container cannot, so this returns what a shell would give.
 */
static int die_by_signal(int number)
{
    enum { KILLED_BY_SIGNAL = 128 };
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the program's */
    sigset_t set = signal_set_of(number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    kill(getpid(), number);
    return KILLED_BY_SIGNAL + number;
}

int main(int argc, char **argv)
{
    static char output_buffer[1 << 16];
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
    guards_install();
    debuginfod_on_progress(progress_show_fetch);
    if (argc < 2) {
        overview_print(stderr);
        return EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    return status < 0 ? die_by_signal(-status) : status;
}
