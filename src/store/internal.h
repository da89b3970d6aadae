/* Shared by the files of the store. */
#pragma once

#include "base/intern.h"
#include "object/elf/kallsyms.h"
#include "store/debuginfod.h"
#include "store/entry.h"

#define OVERWRITTEN "was overwritten during the recording"

struct pinned_file {
    struct bytes content;
    struct build_id build_id;
    char *root;   /* the process's root folder, for files beside it */
    int uncopied; /* the file, while `content` could still change with it; otherwise -1 */
    uint64_t modified_at;
    uint64_t
        changed_at; /* its ctime, which outlasts a `content` that was lost; 0 if never pinned */
    bool is_rewritten;
};

/* What may be the debug file of a pinned file in a container. */
struct pinned_debug_file {
    const void *binary;
    struct bytes content;
};

/* The file behind a large pin. It has no name until the cache gives it one. */
struct private_copy {
    const void *content;
    int fd;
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
    struct map pins_by_status; /* of files with a build-id, by a hash of their inode and dates */
    VECTOR(struct pinned_debug_file) debug_pins;
    VECTOR(struct private_copy) private_copies;

    pthread_mutex_t table_mutex;
    VECTOR(struct loaded_table) tables;
    unsigned next_table_source;
};

/* These need the store's mutex. */
struct elf_file *search_binary(struct store_entry *entry);
struct elf_file *search_companion(struct store_entry *entry,
                                  const struct companion_request *request);
const struct bundle *store_spare_bundle(struct store_entry *entry);

void pinned_file_release(struct pinned_file *pin);
/* With the store's mutex. `content.data` is NULL if the entry's file was not pinned. */
struct pinned_file store_pinned(struct store *store, const struct object_request *request);
/* For a new pin, with pin_mutex held. Does nothing unless its process is in a container. */
void container_pin_debug_file(struct store *store, const struct pinned_file *pin, const char *path);
/* `data` is NULL if there is none. */
struct bytes container_debug_file(struct store *store, struct pinned_file pin);
void container_unpin_all(struct store *store);
/* Why a file without a build-id is not the one that was recorded; NULL if it is. */
const char *why_not_recorded_file(const struct store *store, const struct object_request *request,
                                  const char *path);
