/* A file that takes its name only once it is worth having, readable by its owner alone. */
#pragma once

#include "base/error.h"

/* Starts as OUTPUT_FILE_INIT. */
struct output_file {
    int fd;
    char *path;
    char *temporary; /* NULL once published, and for a device such as /dev/null */
};

#define OUTPUT_FILE_INIT \
    {                    \
        .fd = -1         \
    }

enum old_file { REPLACE_OLD, KEEP_OLD };

struct error *output_file_open(struct output_file *file, const char *path);
/* Gives the file its name; it stays open. KEEP_OLD moves an earlier one to NAME.old. */
struct error *output_file_publish(struct output_file *file, enum old_file old);
/* Closes the file, and removes it unless it was published. */
void output_file_cleanup(struct output_file *file);

struct error *make_directories(const char *path);
