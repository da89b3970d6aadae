/* Reading files. Only regular files are opened: a recording may name a device or a FIFO. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

#include <sys/stat.h>

/* Also refuses what is in /proc, /sys and their like. */
struct error *file_open_regular(const char *path, int *fd);
/* Maps all of `fd`, which may be closed afterwards. */
struct error *file_map(int fd, struct bytes *content);
struct error *file_map_path(const char *path, struct bytes *content);
void mapped_cleanup(struct bytes *content);
/* Gives back the memory behind part of a mapped file. It stays readable. */
void file_release_pages(struct bytes part);

/* For /proc and /sys, which cannot be mapped. A zero byte follows the content. */
struct error *file_read(const char *path, byte_vector *content);
/* As file_read, for a path that a recording gave: it is opened by file_open_regular. */
struct error *file_read_regular(const char *path, uint64_t limit, byte_vector *content);
/* The first line, to be freed; NULL if it cannot be read. */
char *file_first_line(const char *path);
long file_number(const char *path, long fallback);

/* Writes everything, or fails with errno set. */
bool write_all(int fd, const void *bytes, size_t size);
/* Copies the rest of `from`, or fails with errno set. */
bool file_copy(int from, int to);
/* A file with no name, in $TMPDIR or /var/tmp: it can be larger than memory. lsof shows `purpose`.
 */
struct error *file_open_scratch(const char *purpose, int *fd);

/* Appends a folder's entries in order of name, without those that start with a dot. */
void directory_list(const char *path, string_vector *names);

uint64_t statx_ns(struct statx_timestamp time);
/* In wall time; 0 if the file system does not keep it. */
uint64_t file_birth_time(const struct statx *status);
/* A number that stays with a file when it is renamed, and that no copy of it has. */
uint64_t file_stamp(const struct statx *status, uid_t owner);

static inline bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool path_is_pipe(const char *path);
const char *path_base(const char *path);
NEVER_NULL char *path_directory(const char *path);
/* The path itself, or the innermost of its folders that exists. */
NEVER_NULL char *path_nearest_existing(const char *path);
