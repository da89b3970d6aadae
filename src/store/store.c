#include "store/store.h"

#include "base/notes.h"
#include "base/text.h"
#include "object/elf/code_id.h"
#include "store/cache/cache.h"
#include "store/internal.h"

#include <stdarg.h>
#include <stdio.h>

struct store *store_new(const struct store_options *options)
{
    struct store store = {
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .pin_mutex = PTHREAD_MUTEX_INITIALIZER,
        .table_mutex = PTHREAD_MUTEX_INITIALIZER,
        .servers = options->is_offline ? NULL : debuginfod_new(),
    };
    return xmemdup(&store, sizeof(store));
}

static void entry_free(struct store_entry *entry)
{
    if (!entry)
        return;
    object_free(entry->object);
    vector_each(used, &entry->used) {
        free(used->role);
        elf_file_close(used->file);
    }
    vector_free(&entry->used);
    strings_cleanup(&entry->places);
    strings_cleanup(&entry->refusals);
    free((char *)entry->request.path);
    free(entry->key);
    free(entry);
}

void store_free(struct store *store)
{
    if (!store)
        return;
    vector_each(entry, &store->entries)
        entry_free(*entry);
    vector_free(&store->entries);
    vector_free(&store->was_searched);
    container_unpin_all(store);
    intern_cleanup(&store->keys);
    vector_each(pin, &store->pins)
        pinned_file_release(pin);
    vector_free(&store->pins);
    vector_each(copy, &store->private_copies)
        close(copy->fd);
    vector_free(&store->private_copies);
    intern_cleanup(&store->pin_keys);
    map_cleanup(&store->pins_by_status);
    vector_each(table, &store->tables) {
        kallsyms_free(table->symbols);
        free(table->origin);
    }
    vector_free(&store->tables);
    bundle_close(store->spare_bundle);
    debuginfod_free(store->servers);
    free(store);
}

const struct store_options *store_options(const struct store *store)
{
    return &store->options;
}

static struct store_entry *entry_new(struct store *store, const struct object_request *request)
{
    struct store_entry entry = {.key = store_key_of(request), .store = store, .request = *request};
    entry.request.path = xstrdup(request->path);
    entry.request.content_id = text_starts(entry.key, "content-") ? entry.key : NULL;
    return xmemdup(&entry, sizeof(entry));
}

static uint32_t entry_id(struct store *store, const struct object_request *request)
{
    OWNED(free) char *identity = store_identity_of(request);
    uint32_t id = intern_string(&store->keys, identity);
    struct store_entry **entry = vector_at(&store->entries, id);
    if (!*entry)
        *entry = entry_new(store, request);
    return id;
}

struct store_entry *store_entry_for(struct store *store, const struct object_request *request)
{
    LOCK_SCOPE(&store->mutex);
    uint32_t id = entry_id(store, request);
    return store->entries.items[id];
}

static struct elf_file *find_companion(void *context, const struct companion_request *request)
{
    struct store_entry *entry = context;
    LOCK_SCOPE(&entry->store->mutex);
    return search_companion(entry, request);
}

struct store_entry *store_find(struct store *store, const struct object_request *request)
{
    const struct store_options *options = &store->options;
    bool is_shared = options->shared && !options->bundle && !options->spare_bundle &&
                     request->kind == OBJECT_PROGRAM && request->build_id.size;
    struct store_entry *shared = is_shared ? store_find(options->shared, request) : NULL;
    /* Only this store knows the dates by which a rewritten file without a code id is checked. */
    if (shared && shared->object &&
        (request->build_id.code_id || !elf_file_is_rewritten(object_file(shared->object))))
        return shared;

    LOCK_SCOPE(&store->mutex);
    uint32_t id = entry_id(store, request);
    struct store_entry *entry = store->entries.items[id];
    bool *was_searched = vector_at(&store->was_searched, id);
    if (!*was_searched) {
        *was_searched = true;
        struct elf_file *file = search_binary(entry);
        if (!file)
            file = search_companion(entry, &(struct companion_request){.kind = COMPANION_DEBUG});
        if (file)
            entry->object = object_new(file, (struct companion_finder){find_companion, entry});
    }
    return entry;
}

struct error *store_open(struct store *store, enum object_kind kind, const char *path,
                         struct store_entry **result)
{
    LOCK_SCOPE(&store->mutex);
    /* Not by its build-id, which a stripped copy shares. */
    OWNED(free) char *key = xformat("path-%s", path);
    struct store_entry **slot = vector_at(&store->entries, intern_string(&store->keys, key));
    if (!*slot) {
        struct elf_file *file;
        TRY(elf_file_open(path, &file));
        OWNED(free) char *whole = realpath(path, NULL);
        *slot = entry_new(
            store, &(struct object_request){kind, whole ?: path, .build_id = file->build_id});
        vector_push(&(*slot)->used, {xstrdup(ROLE_BINARY), file});
        (*slot)->object = object_new(file, (struct companion_finder){find_companion, *slot});
    }
    *result = *slot;
    return NULL;
}

void store_entry_refuse(struct store_entry *entry, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    LOCK_SCOPE(&entry->store->mutex);
    note_add(&entry->refusals, "%s", text);
    free(text);
}
