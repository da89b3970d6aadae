/* The source files that debug data names. */
#pragma once

#include "profile/recording.h"

struct source_file {
    byte_vector text;     /* a zero byte follows it */
    uint64_t modified_at; /* nanoseconds of wall time; 0 for a file from an archive */
};

/* Looks in the recording's archive, under --symfs, and at the path itself. */
struct error *recording_source(const struct recording *recording, const char *path,
                               struct source_file *source);
void source_file_cleanup(struct source_file *source);
/* Its name in an archive. To be freed. */
char *source_member_name(const char *path);
