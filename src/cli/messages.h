/* What a command tells its user: messages, progress, JSON and the exit status. */
#pragma once

#include "base/error.h"
#include "base/format/json.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_THRESHOLD = 3 };

/* Prints "sonde: ..." on stderr, with control characters escaped. */
PRINTF_LIKE(1) void say(const char *format, ...);
/* The same, for a library's `notify` hook. */
void say_text(const char *message);
void say_notes(const string_vector *notes);
/* Prints and frees the error, and gives the exit status for it. Also checks that stdout was
 * written. */
int finish(struct error *error);
/* Takes the document. */
void print_json(json_t *document);

/* A line on a terminal's stderr, once the work has taken long enough to notice. */
void progress_show(uint64_t done, uint64_t total);
void progress_clear(void);

struct fetch_progress;
/* The same for a download. Where stderr is no terminal, one plain line for each slow file. */
void progress_show_fetch(const struct fetch_progress *fetch);
