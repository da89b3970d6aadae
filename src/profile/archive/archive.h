/* Packs a recording with all that names it. */
#pragma once

#include "profile/model/functions.h"

struct archive_options {
    const char *output;
    bool with_sources, symbols_only;
};

struct archive_summary {
    uint64_t size;
    size_t binaries, debug_files, name_tables, sources;
    string_vector missing_sources, withheld_sources;
};

/*
 * `functions` name all of the recording's stacks, with inlined frames and lines. The archive takes
 * its name only after it has been read back and has given the same names.
 */
struct error *archive_write(struct recording *recording, const struct input_options *input,
                            const struct functions *functions,
                            const struct archive_options *options, struct archive_summary *summary);
