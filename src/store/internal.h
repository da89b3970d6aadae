/* Shared by the files of the store. */
#pragma once

#include "base/intern.h"
#include "store/debuginfod.h"
#include "store/store.h"

struct pinned_file {
    struct bytes content;
    struct build_id build_id;
    char *root; /* the process's root folder, for files beside it */
};

struct loaded_table {
    struct kallsyms *symbols;
    char *origin;
    bool is_from_user, is_live;
};

struct store {
    struct store_options options;
    pthread_mutex_t mutex;
    struct intern_table keys;
    VECTOR(struct store_entry *) entries; /* by key id */
    VECTOR(bool) was_searched;
    struct debuginfod *servers;
    struct bundle *spare_bundle;
    bool tried_spare_bundle;

    pthread_mutex_t pin_mutex; /* its own, so that a recorder's ring reader never waits long */
    struct intern_table pin_keys;
    VECTOR(struct pinned_file) pins;

    pthread_mutex_t table_mutex;
    VECTOR(struct loaded_table) tables;
    unsigned next_table_source;
};

/* These need the store's mutex. */
struct elf_file *search_binary(struct store_entry *entry);
struct elf_file *search_companion(struct store_entry *entry,
                                  const struct companion_request *request);
const struct bundle *store_spare_bundle(struct store_entry *entry);

/* `content.data` is NULL if the entry's file was not pinned. */
struct pinned_file store_pinned(struct store *store, const char *key);
/* Why a file without a build-id is not the one that was recorded; NULL if it is. */
const char *why_not_recorded_file(const struct store *store, const struct object_request *request,
                                  const char *path);
