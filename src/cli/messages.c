#include "cli/messages.h"

#include "os/clock.h"
#include "os/output_file.h"
#include "store/debuginfod.h"

#include <stdarg.h>
#include <termios.h>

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

void say_text(const char *message)
{
    say("%s", message);
}

void say_notes(const string_vector *notes)
{
    vector_each(note, notes)
        say("%s", *note);
}

int finish(struct error *error)
{
    progress_clear();
    error = error ?: stream_flush(stdout, "the output");
    if (!error)
        return EXIT_DONE;
    if (error->kind != ERROR_CLOSED_PIPE)
        say("%s", error->message);
    int status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
    error_free(error);
    return status;
}

void print_json(json_t *document)
{
    progress_clear();
    json_print(stdout, document, 0);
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

/* A fetch may be on any thread, so this shares nothing with the line for reading. */
void progress_show_fetch(const struct fetch_progress *fetch)
{
    static uint64_t shown_at; /* 0 until this fetch has a line */
    uint64_t now = clock_ns(CLOCK_MONOTONIC), waited = now - fetch->start_time;
    struct termios mode;
    bool is_terminal = tcgetattr(STDERR_FILENO, &mode) == 0;
    if (fetch->has_ended) {
        if (shown_at && is_terminal)
            fputs("\r\033[K", stderr);
        shown_at = 0;
        return;
    }
    /* In raw mode, the screen belongs to Sonde's browser or to a pager. */
    bool is_due =
        is_terminal ? (mode.c_lflag & ICANON) && now > shown_at + 100 * NS_PER_MS : !shown_at;
    if (waited < NS_PER_S || !is_due)
        return;
    shown_at = now;
    OWNED(free) char *printable = text_printable(fetch->name);
    OWNED(free) char *name = text_shortened(printable, 40);
    if (!is_terminal)
        fprintf(stderr, "sonde: waiting for debuginfod to send %s\n", printable);
    else if (fetch->total)
        fprintf(stderr, "\rDownloading %s: %.0f%% of %s\033[K", name,
                percent_of(fetch->done, fetch->total), text_of_size(fetch->total).text);
    else
        fprintf(stderr, "\rWaiting for debuginfod to send %s: %.0f s\033[K", name,
                (double)waited / NS_PER_S);
}
