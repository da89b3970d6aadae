/* Finds the files that a recording refers to, and never one that differs from it. Thread-safe. */
#pragma once

#include "object/elf/kallsyms.h"
#include "store/entry.h"

struct live_mapping {
    int pid;
    uint64_t start, end;
    uint64_t made_at; /* wall time; 0 if not known */
};

struct store *store_new(const struct store_options *options);
void store_free(struct store *store);
const struct store_options *store_options(const struct store *store);

/* Never NULL. One entry serves all requests for the same file, and lives as long as the store. */
struct store_entry *store_find(struct store *store, const struct object_request *request);
/* A file that the caller chose, whatever its build. Its debug data is sought as for any other. */
struct error *store_open(struct store *store, enum object_kind kind, const char *path,
                         struct store_entry **entry);
/*
 * Maps a file now, through a live process's own view, since it may be gone when it is needed.
 * Sets the request's build-id or generation to those by which it must then be asked for.
 */
void store_pin(struct store *store, struct object_request *request,
               const struct live_mapping *live);

/* The file from cache_open_unnamed that is behind a pinned image, or -1. It stays the store's. */
int store_private_copy(struct store *store, struct bytes content);

/* Whether the recording's kernel is the one that runs here, in this boot or another. */
bool store_is_local_kernel(const struct store *store, const struct build_id *kernel);

struct kernel_table {
    const struct kallsyms *symbols;
    const char *origin;
    bool is_from_user, is_live;
};

/*
 * The sound kallsyms tables for a kernel, best first, each loaded when first asked for. False
 * after the last. What it looked at is added to `kernel`, the entry of that kernel.
 */
bool store_kernel_table(struct store_entry *kernel, size_t index, struct kernel_table *table);
/* An entry that has not been searched for yet, for store_kernel_table. */
struct store_entry *store_entry_for(struct store *store, const struct object_request *request);
PRINTF_LIKE(2) void store_entry_refuse(struct store_entry *entry, const char *format, ...);
