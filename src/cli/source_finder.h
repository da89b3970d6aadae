/* Gives views the source files of a command's input. */
#pragma once

#include "cli/input.h"
#include "view/source_text.h"

static inline struct error *find_input_source(const void *loaded, const char *path,
                                              struct source_file *source)
{
    return loaded_input_source(loaded, path, source);
}

static inline struct source_finder source_finder_of(const struct loaded_input *loaded)
{
    return (struct source_finder){find_input_source, loaded};
}
