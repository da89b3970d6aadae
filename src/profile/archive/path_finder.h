/* Finds the paths that compilers, JITs and people put into names. */
#pragma once

#include "base/intern.h"

#include <stdbool.h>

/* A part of a text. `start` is NULL if there is none. */
struct path_span {
    const char *start, *end;
};

/* The first path that has a folder. A slash in `operator/`, or in a Go or Java package, is none. */
struct path_span path_in_symbol(const char *symbol);
/*
 * The same for the name of a thread or a region, which has no grammar. `parse/lex` is taken for a
 * path only if it starts with one of `folders`, or if more of it was cut off.
 */
struct path_span path_in_label(const char *label, bool is_cut, const struct intern_table *folders);
/* Whether a path's last part ends in something like ".c". */
bool path_has_extension(struct path_span path);
