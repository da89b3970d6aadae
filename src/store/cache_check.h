/* Adding users' files to the cache, and finding bad entries in it and in perf's. */
#pragma once

#include "store/cache/cache.h"

/* Takes an ELF file or the running kernel's kallsyms table, if sound. Sets `*key`, to be freed. */
struct error *cache_add_file(const char *path, char **key);
/* NULL if the file is sound. */
struct error *cache_check_file(const struct cache_file *file);
/* Adds a line for each bad entry of ~/.debug, and returns how many files it looked at. */
size_t perf_cache_check(string_vector *faults);
