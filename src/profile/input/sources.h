/* The source files that debug data names, as far as it is safe to show them. */
#pragma once

#include "profile/input/recording.h"

struct source_file {
    byte_vector text;     /* a zero byte follows it */
    uint64_t modified_at; /* nanoseconds of wall time; 0 for a file from an archive */
    bool is_withheld;     /* after a failure: this machine has a file at the path */
};

/*
 * Looks in the recording's archive, under --symfs and --source-dir, and at the path itself. There
 * it takes a file only for the user's own recording, or if `module` has the file's checksum.
 */
struct error *recording_source(const struct recording *recording, struct module *module,
                               const char *path, struct source_file *source);
void source_file_cleanup(struct source_file *source);
/* Says why some files were withheld, and how to allow them. To be freed. */
char *withheld_sources_text(const struct recording *recording, size_t count, const char *example);
/* Its name in an archive. To be freed. */
char *source_member_name(const char *path);
