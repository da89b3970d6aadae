/* A file that takes its name only once it is worth having, readable by its owner alone. */
#pragma once

#include "base/error.h"

#include <stdio.h>
#include <sys/types.h>

/* Starts as OUTPUT_FILE_INIT. */
struct output_file {
    int fd;
    char *path;
    /* Where this process can read it back. NULL once published, and for a device or a pipe. */
    char *temporary;
    bool is_unnamed, is_in_place;
    bool is_private; /* set beforehand: it does not go to the user who ran sudo */
};

#define OUTPUT_FILE_INIT \
    {                    \
        .fd = -1         \
    }

/* A device or a pipe at the path is opened in place. */
struct error *output_file_open(struct output_file *file, const char *path);
/* Always a new file, whatever is at the path. */
struct error *output_file_create(struct output_file *file, const char *path);
/* For a file that was made with O_TMPFILE. The descriptor stays the caller's. */
void output_file_adopt(struct output_file *file, const char *path, int unnamed);
/* Gives the file its name, in place of an earlier file; it stays open. */
struct error *output_file_publish(struct output_file *file);
/*
 * Publishes or moves the file under a name that is free, or fails with errno set. While it is open
 * it has a lock, which tells others that it is in use.
 */
bool output_file_claim(struct output_file *file, const char *path);
/* Closes the file, and removes it unless it was published. */
void output_file_cleanup(struct output_file *file);

/* As open, for a file that is read while it grows. It follows no link of another user's. */
struct error *output_open_in_place(const char *path, int flags, mode_t mode, int *fd);
/* Fails if any write to the stream has failed. `name` is for the message. */
struct error *stream_flush(FILE *stream, const char *name);

/* Under sudo, the user who ran it counts too. */
bool is_own_or_root(uid_t owner);
struct error *make_directories(const char *path);
