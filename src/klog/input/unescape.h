/* Undoes what terminals, loggers, mailers and web pages do to the bytes of a log line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Works in place and gives the new length. Control codes and zero bytes go; tabs and no-break
 * spaces become spaces; an escaped newline becomes a real one. `is_quoted_printable` is set by the
 * first sure sign of that encoding, and lets less certain escapes be decoded.
 */
size_t unescape_line(char *line, size_t length, bool *is_quoted_printable);
