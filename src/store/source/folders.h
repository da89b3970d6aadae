/*
 * Debug data and logs may be a stranger's, and can name any file as a source. A file is safe to
 * show if it lies in a folder that the user named, or if they already have its checksum.
 */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

typedef VECTOR(const char *) source_folders;

/* The file's real path if that is inside the folder, whatever ".." and links it has. To be freed.
 */
char *source_inside(const char *folder, const char *path);
/*
 * Tries ever shorter ends of the path in each folder, and the path itself if it leads into one or
 * to the sources of a debug package. To be freed; NULL if there is no such file.
 */
char *source_folders_find(const source_folders *folders, const char *path, bool *is_by_base_name);
bool source_has_checksum(const byte_vector *text, const uint8_t *md5);
