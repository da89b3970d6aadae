#include "store/cache.h"

#include "base/file.h"
#include "base/output_file.h"
#include "base/text.h"

#include <fcntl.h>
#include <time.h>

#define DEFAULT_SIZE_LIMIT (UINT64_C(4) << 30)

enum { ABANDONED_AFTER_SECONDS = 3600 };

char *cache_directory(void)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (base && *base)
        return xformat("%s/sonde/v1", base);
    return home && *home ? xformat("%s/.cache/sonde/v1", home) : NULL;
}

char *cache_path(const char *key, const char *role)
{
    OWNED(free) char *directory = cache_directory();
    return directory ? xformat("%s/%s/%s", directory, key, role) : NULL;
}

char *perf_cache_directory(void)
{
    const char *chosen = getenv("PERF_BUILDID_DIR");
    return chosen ? xstrdup(chosen) : xformat("%s/.debug", getenv("HOME") ?: "");
}

uint64_t cache_size_limit(void)
{
    uint64_t limit;
    return text_to_size(getenv("SONDE_CACHE_SIZE") ?: "", &limit) ? limit : DEFAULT_SIZE_LIMIT;
}

void cache_touch(const char *key)
{
    OWNED(free) char *directory = cache_path(key, "");
    if (directory)
        utimensat(AT_FDCWD, directory, NULL, 0);
}

struct error *cache_put(const char *key, const char *role, struct bytes content)
{
    OWNED(free) char *path = cache_path(key, role);
    if (!path)
        return error_new(ERROR_ABSENT, "no cache: neither XDG_CACHE_HOME nor HOME is set");
    struct stat status;
    if (stat(path, &status) == 0 && (uint64_t)status.st_size >= content.size) {
        cache_touch(key);
        return NULL;
    }
    if (content.size > cache_size_limit() / 2)
        return error_new(ERROR_UNSUPPORTED,
                         "%s is over half of the cache's size; raise SONDE_CACHE_SIZE",
                         text_of_size(content.size).text);
    OWNED(free) char *directory = path_directory(path);
    OWNED(output_file) struct output_file file = OUTPUT_FILE_INIT;
    TRY(make_directories(directory));
    TRY(output_file_open(&file, path));
    if (!write_all(file.fd, content.data, content.size))
        return error_errno("cannot write %s", path);
    return output_file_publish(&file, REPLACE_OLD);
}

static int by_use(const void *first, const void *second)
{
    const struct cache_file *a = first, *b = second;
    return COMPARE(a->used_at, b->used_at) ?: strcmp(a->path, b->path);
}

void cache_list(cache_files *files)
{
    OWNED(free) char *root = cache_directory();
    OWNED(strings) string_vector keys = {0};
    if (root)
        directory_list(root, &keys);
    vector_each(key, &keys) {
        OWNED(free) char *directory = xformat("%s/%s", root, *key);
        OWNED(strings) string_vector roles = {0};
        struct stat entry, status;
        if (lstat(directory, &entry) != 0 || !S_ISDIR(entry.st_mode))
            continue;
        directory_list(directory, &roles);
        vector_each(role, &roles) {
            OWNED(free) char *path = xformat("%s/%s", directory, *role);
            if (lstat(path, &status) != 0)
                continue;
            if (!strchr(*role, '.'))
                vector_push(files, {xstrdup(*key), xstrdup(*role), TAKE(path),
                                    (uint64_t)status.st_size, (uint64_t)entry.st_mtime});
            else if (time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS)
                unlink(path); /* the temporary file of a writer that was killed */
        }
    }
    vector_sort(files, by_use);
}

void cache_files_cleanup(cache_files *files)
{
    vector_each(file, files) {
        free(file->key);
        free(file->role);
        free(file->path);
    }
    vector_free(files);
}

uint64_t cache_prune(uint64_t size_limit)
{
    OWNED(cache_files) cache_files files = {0};
    cache_list(&files);
    uint64_t total = 0, freed = 0;
    vector_each(file, &files)
        total += file->size;
    vector_each(file, &files) {
        if (total - freed <= size_limit)
            break;
        freed += unlink(file->path) == 0 ? file->size : 0;
        OWNED(free) char *directory = path_directory(file->path);
        rmdir(directory); /* fails while it has other files */
    }
    return freed;
}
