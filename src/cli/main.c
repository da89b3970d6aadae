#include "cli/command.h"

#include <locale.h>
#include <signal.h>

/* The linker provides the ends of the section that COMMAND fills. */
extern const struct command *const first_command[] __asm__("__start_sonde_commands");
extern const struct command *const end_of_commands[] __asm__("__stop_sonde_commands");

static int by_rank(const void *a, const void *b)
{
    return COMPARE((*(const struct command *const *)a)->rank,
                   (*(const struct command *const *)b)->rank);
}

static void print_help(FILE *out)
{
    OWNED(vector) VECTOR(const struct command *) commands = {0};
    vector_append(&commands, first_command, (size_t)(end_of_commands - first_command));
    vector_sort(&commands, by_rank);
    fputs("Usage: sonde COMMAND [OPTION...]\n\n", out);
    vector_each(command, &commands)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\n`sonde COMMAND --help` gives a command's options and examples.\n", out);
}

static void report_shrunk_file(int signal_number)
{
    static const char message[] =
        "sonde: a file shrank, or its disk failed, while it was being read\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
    _exit(EXIT_FAILED);
}

int main(int argc, char **argv)
{
    static char output_buffer[1 << 16];
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
    signal(SIGBUS, report_shrunk_file);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (text_equal(argv[1], "--version") || text_equal(argv[1], "version")) {
        puts("sonde " SONDE_VERSION);
        return finish(NULL);
    }
    bool wants_help =
        text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help");
    if (wants_help && argc == 2) {
        print_help(stdout);
        return finish(NULL);
    }
    const char *name = argv[wants_help ? 2 : 1];
    for (const struct command *const *command = first_command; command < end_of_commands;
         command++) {
        if (!text_equal((*command)->name, name))
            continue;
        static char title[32], help[] = "--help";
        snprintf(title, sizeof(title), "sonde %s", name);
        argv[1] = title;
        if (wants_help || (argc == 3 && text_equal(argv[2], "-h")))
            argv[2] = help;
        return (*command)->run(argc - 1, argv + 1);
    }
    return finish(error_new(ERROR_USAGE, "no command '%s'; `sonde --help` lists them", name));
}
