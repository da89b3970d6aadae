/*
 * Copies of sampled objects, as $XDG_CACHE_HOME/sonde/v1/KEY/ROLE. A key is a build-id or a
 * content id. Several processes may use the cache at once.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

#define ROLE_BINARY "elf"
#define ROLE_DEBUG "debug"
#define ROLE_KALLSYMS "kallsyms"

/* Files with one key and role are numbered from 1: "elf", "elf-2" and so on. To be freed. */
char *role_variant(const char *role, unsigned number);

/* These are to be freed. The first two are NULL without a home folder. */
char *cache_directory(void);
char *cache_path(const char *key, const char *role);
/* Appends the paths of the files that have this key and role: "elf", "elf-2" and so on. */
void cache_list_variants(const char *key, const char *role, string_vector *paths);
/* Of perf's cache, which is only read. */
char *perf_cache_directory(void);

/* $SONDE_CACHE_SIZE, or 4 GB. */
uint64_t cache_size_limit(void);
/* As under `sudo -E`. It then takes only what that user can read. */
bool cache_is_another_users(void);

struct cache_item {
    struct bytes content;
    bool is_mapped;
    bool is_public;     /* every user can read it, as with the vDSO */
    const char *origin; /* the file that it came from; NULL if none */
    /* A file from cache_open_unnamed that has the content, and so only needs a name. */
    bool has_copy;
    int copy;
    bool is_last_use; /* the caller will not look at the content again */
};

/*
 * An ELF file replaces only a smaller one with the same code: a stripped copy never pushes out a
 * full one, and other code with the same build-id is kept beside it.
 */
struct error *cache_put(const char *key, const char *role, const struct cache_item *item);
/* An empty file without a name, where the cache can take it without copying; -1 if there is none.
 */
int cache_open_unnamed(uint64_t size);
/* The cached binary that has the bytes of a mapped file; -1 if there is none. */
int cache_open_twin(const char *key, struct bytes mapped);
/* Whether a mapped file has the bytes that cache_put wrote. */
bool cache_is_intact(const char *key, const char *role, struct bytes content);
/* The path that an entry was first seen at, for listings. The result is to be freed, or NULL. */
void cache_note_path(const char *key, const char *path);
char *cache_recorded_path(const char *key);
/* Marks an entry as used now. */
void cache_touch(const char *key);

struct cache_file {
    char *key, *role, *path;
    uint64_t size, used_at; /* seconds of wall time, shared by a key's files */
};

typedef VECTOR(struct cache_file) cache_files;

/* Least recently used first. */
void cache_list(cache_files *files);
void cache_files_cleanup(cache_files *files);
bool cache_remove(const struct cache_file *file);
/* Removes the least recently used files until the rest fit. Returns the bytes freed. */
uint64_t cache_prune(uint64_t size_limit);
