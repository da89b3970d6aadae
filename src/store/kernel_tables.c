/* The places where kallsyms tables are looked for. Only those of the recording's kernel qualify. */
#include "store/internal.h"

#include "base/notes.h"
#include "store/cache/cache.h"
#include "store/store.h"

enum table_source {
    FROM_USER,
    FROM_BUNDLE,
    FROM_CACHE,
    FROM_PERF_CACHE, /* before /proc, which takes the kernel 70 ms to print */
    FROM_RUNNING_KERNEL,
    FROM_SPARE_BUNDLE,
    TABLE_SOURCES,
};

static const struct bundle *bundle_of(struct store_entry *kernel, enum table_source source)
{
    LOCK_SCOPE(&kernel->store->mutex);
    return source == FROM_BUNDLE         ? kernel->store->options.bundle
           : source == FROM_SPARE_BUNDLE ? store_spare_bundle(kernel)
                                         : NULL;
}

static char *path_of(const struct store_entry *kernel, enum table_source source, const char **place)
{
    const struct store *store = kernel->store;
    if (source == FROM_USER && store->options.kallsyms)
        return xstrdup(*place = store->options.kallsyms);
    if (source == FROM_RUNNING_KERNEL && store_is_local_kernel(store, &kernel->request.build_id))
        return xstrdup(*place = "/proc/kallsyms");
    if (source == FROM_CACHE && kernel->request.build_id.size) {
        *place = "Sonde's cache";
        return cache_path(kernel->key, ROLE_KALLSYMS);
    }
    if (source == FROM_PERF_CACHE && kernel->request.build_id.size) {
        *place = "~/.debug";
        OWNED(free) char *perf_cache = perf_cache_directory();
        return xformat("%s/[kernel.kallsyms]/%s/kallsyms", perf_cache, kernel->key);
    }
    return NULL;
}

static void try_source(struct store_entry *kernel, enum table_source source)
{
    struct loaded_table table = {.is_from_user = source == FROM_USER,
                                 .is_live = source == FROM_RUNNING_KERNEL};
    const struct bundle *bundle = bundle_of(kernel, source);
    const char *place = bundle ? bundle_path(bundle) : NULL;
    OWNED(free)
    char *origin = bundle ? xformat("the kallsyms in %s", place) : path_of(kernel, source, &place);
    if (!origin)
        return;
    struct bytes packed =
        bundle ? bundle_object(bundle, kernel->key, ROLE_KALLSYMS) : (struct bytes){0};
    OWNED(error_free) struct error *error = NULL;
    if (packed.data)
        error = error_in(origin, kallsyms_parse(packed, &table.symbols));
    else if (!bundle)
        error = kallsyms_load(origin, &table.symbols);

    LOCK_SCOPE(&kernel->store->mutex);
    note_add(&kernel->places, "%s", place);
    if (error && (error->kind != ERROR_ABSENT || table.is_from_user))
        note_add(&kernel->refusals, "%s", error->message);
    if (table.symbols) {
        table.origin = TAKE(origin);
        vector_push(&kernel->store->tables, table);
    }
}

bool store_kernel_table(struct store_entry *kernel, size_t index, struct kernel_table *table)
{
    struct store *store = kernel->store;
    LOCK_SCOPE(&store->table_mutex);
    while (index >= store->tables.count && store->next_table_source < TABLE_SOURCES)
        try_source(kernel, store->next_table_source++);
    if (index >= store->tables.count)
        return false;
    const struct loaded_table *loaded = &store->tables.items[index];
    *table = (struct kernel_table){loaded->symbols, loaded->origin, loaded->is_from_user,
                                   loaded->is_live};
    return true;
}
