#include "cli/command.h"

#include "base/clock.h"

#include <stdarg.h>

void parse_arguments(const struct argp *parser, int argc, char **argv, void *options)
{
    argp_err_exit_status = EXIT_USAGE;
    argp_parse(parser, argc, argv, ARGP_IN_ORDER, NULL, options);
}

void usage_check(const struct argp_state *state, struct error *error)
{
    if (!error)
        return;
    char *message = text_printable(error->message);
    fprintf(stderr, "%s: %s\n", state->name, message);
    free(message);
    error_free(error);
    _exit(EXIT_USAGE);
}

uint64_t usage_number(const struct argp_state *state, const char *option, const char *text,
                      uint64_t least, uint64_t most)
{
    uint64_t value;
    if (!text_to_u64(text, &value) || value < least || value > most)
        usage_check(state, error_new(ERROR_USAGE,
                                     "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                                     option, least, most, text));
    return value;
}

double usage_percent(const struct argp_state *state, const char *option, const char *text)
{
    double value;
    OWNED(free) char *number = xstrndup(text, strlen(text) - text_ends(text, "%"));
    if (!text_to_double(number, &value) || value < 0 || value > 100)
        usage_check(state, error_new(ERROR_USAGE, "%s takes a percentage from 0 to 100, not '%s'",
                                     option, text));
    return value;
}

void say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *text = xvformat(format, args);
    va_end(args);
    OWNED(free) char *printable = text_printable(text);
    progress_clear();
    fflush(stdout);
    fprintf(stderr, "sonde: %s\n", printable);
}

void say_notes(const string_vector *notes)
{
    vector_each(note, notes)
        say("%s", *note);
}

int finish(struct error *error)
{
    progress_clear();
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error = error_errno("cannot write the output");
    if (!error)
        return EXIT_DONE;
    say("%s", error->message);
    int status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
    error_free(error);
    return status;
}

void print_json(json_t *document)
{
    progress_clear();
    json_dumpf(document, stdout, JSON_INDENT(1) | JSON_ENSURE_ASCII);
    fputc('\n', stdout);
    json_decref(document);
}

static struct {
    uint64_t next_time;
    bool is_shown;
} progress;

void progress_show(uint64_t done, uint64_t total)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    progress.next_time = progress.next_time ?: now + 200 * NS_PER_MS;
    if (now < progress.next_time || !isatty(STDERR_FILENO))
        return;
    progress.next_time = now + 100 * NS_PER_MS;
    progress.is_shown = true;
    if (total)
        fprintf(stderr, "\rReading: %.0f%% of %s\033[K", percent_of(done, total),
                text_of_size(total).text);
    else
        fprintf(stderr, "\rReading: %s\033[K", text_of_size(done).text);
}

void progress_clear(void)
{
    if (progress.is_shown)
        fputs("\r\033[K", stderr);
    progress.is_shown = false;
}
