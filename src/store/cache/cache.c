#include "store/cache/cache.h"

#include "base/text.h"
#include "object/elf/code_id.h"
#include "os/content.h"
#include "os/file.h"
#include "os/output_file.h"
#include "store/cache/owner.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <time.h>

#define DEFAULT_SIZE_LIMIT (UINT64_C(4) << 30)

/* A link is the one file that is written atomically with its text. This one leads nowhere. */
#define PATH_LINK ".path"
#define PATH_LINK_PREFIX "was:"

enum { ABANDONED_AFTER_SECONDS = 3600 };

char *role_variant(const char *role, unsigned number)
{
    return number > 1 ? xformat("%s-%u", role, number) : xstrdup(role);
}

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

void cache_list_variants(const char *key, const char *role, string_vector *paths)
{
    OWNED(free) char *directory = cache_path(key, "");
    OWNED(strings) string_vector names = {0};
    if (directory)
        directory_list(directory, &names);
    vector_each(name, &names) {
        const char *rest = text_starts(*name, role) ? *name + strlen(role) : "?";
        if (!*rest || (*rest == '-' && !rest[1 + strspn(rest + 1, "0123456789")]))
            vector_push(paths, cache_path(key, *name));
    }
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

static struct cache_owner find_owner(void)
{
    OWNED(free) char *directory = cache_directory();
    return cache_owner_of(directory);
}

bool cache_is_another_users(void)
{
    return find_owner().is_other;
}

#define AS_CACHE_OWNER()                                                    \
    __attribute__((unused)) OWNED(user_rights) struct user_rights rights_ = \
        cache_owner_assume(find_owner())

void cache_touch(const char *key)
{
    AS_CACHE_OWNER();
    OWNED(free) char *directory = cache_path(key, "");
    if (directory)
        utimensat(AT_FDCWD, directory, NULL, 0);
}

/* An empty file whose name holds the checksum, so that it and the content need not change together.
 */
static char *checksum_path(const char *key, const char *role, struct bytes content, bool is_mapped)
{
    OWNED(free)
    char *name = xformat(".%s.%08x", role, content_crc32(content, is_mapped));
    return cache_path(key, name);
}

bool cache_is_intact(const char *key, const char *role, struct bytes content)
{
    OWNED(free) char *checksum = checksum_path(key, role, content, true);
    return checksum && access(checksum, F_OK) == 0;
}

enum likeness { USELESS, SAME_CODE, OTHER_CODE };

static enum likeness compare_files(struct bytes old, struct bytes new)
{
    OWNED(elf_file_close) struct elf_file *a = NULL, *b = NULL;
    if (!succeeded(elf_file_from_image("", old, &a)) ||
        !succeeded(elf_file_from_image("", new, &b)) || !a || !b ||
        (b->build_id.size && !build_id_equal(&a->build_id, &b->build_id)))
        return USELESS;
    uint64_t code_id = elf_file_code_id(b), old_code_id = elf_file_code_id(a);
    if (code_id && old_code_id)
        return code_id == old_code_id ? SAME_CODE : OTHER_CODE;
    bool is_same = old.size == new.size &&memcmp(old.data, new.data, new.size) == 0;
    return is_same || !elf_file_is_rewritten(b) ? SAME_CODE : OTHER_CODE;
}

/* The role under which the content is to be written; NULL if the cache has as good a file. */
static char *choose_variant(const char *key, const char *role, struct bytes content)
{
    AS_CACHE_OWNER();
    for (unsigned number = 1;; number++) {
        OWNED(free) char *variant = role_variant(role, number);
        OWNED(free) char *path = cache_path(key, variant);
        OWNED(mapped) struct bytes old = {0};
        if (!succeeded(file_map_path(path, &old)) || !old.data)
            return TAKE(variant);
        if (text_equal(role, ROLE_KALLSYMS))
            return old.size == content.size && memcmp(old.data, content.data, old.size) == 0
                       ? NULL
                       : TAKE(variant);
        enum likeness likeness = compare_files(old, content);
        if (likeness != OTHER_CODE)
            return likeness == SAME_CODE && old.size >= content.size ? NULL : TAKE(variant);
    }
}

static bool is_small_enough(uint64_t size)
{
    return size <= cache_size_limit() / 2;
}

int cache_open_unnamed(uint64_t size)
{
    OWNED(free) char *directory = is_small_enough(size) ? cache_directory() : NULL;
    OWNED(free) char *folder = directory ? path_nearest_existing(directory) : NULL;
    return folder ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
}

int cache_open_twin(const char *key, struct bytes mapped)
{
    OWNED(strings) string_vector paths = {0};
    cache_list_variants(key, ROLE_BINARY, &paths);
    vector_each(path, &paths) {
        OWNED(close) int fd = -1;
        struct stat status;
        /* Another user could write to it. */
        if (succeeded(file_open_regular(*path, &fd)) && fstat(fd, &status) == 0 &&
            status.st_uid == geteuid() && file_has_content(fd, mapped, true))
            return TAKE_FD(fd);
    }
    return -1;
}

static struct error *must_suit_owner(struct cache_owner owner, const struct cache_item *item)
{
    if (!owner.is_other || item->is_public ||
        (item->origin && cache_owner_can_read(owner, item->origin, item->content, item->is_mapped)))
        return NULL;
    return error_new(
        ERROR_UNSUPPORTED,
        "the cache belongs to user %u, who may not read it; sudo without -E uses root's",
        owner.uid);
}

static bool link_copy(const char *path, int copy)
{
    OWNED(output_file) struct output_file file = OUTPUT_FILE_INIT;
    output_file_adopt(&file, path, copy);
    return succeeded(output_file_publish(&file));
}

static struct error *write_item(const char *path, const struct cache_item *item)
{
    OWNED(output_file) struct output_file file = {.fd = -1, .is_private = true};
    TRY(output_file_create(&file, path));
    for (size_t done = 0; done < item->content.size;) {
        struct bytes step = content_step(item->content, done, item->is_mapped);
        if (!write_all(file.fd, step.data, step.size))
            return error_errno("cannot write %s", path);
        done += step.size;
    }
    return output_file_publish(&file);
}

static struct error *add_item(struct cache_owner owner, const char *key, const char *variant,
                              const struct cache_item *item)
{
    OWNED(free) char *directory = cache_path(key, "");
    OWNED(free) char *path = cache_path(key, variant);
    OWNED(free) char *checksum = checksum_path(key, variant, item->content, item->is_mapped);
    /* A copy that another user owned could change under the recorder, which has it mapped. */
    bool links =
        item->has_copy &&
        (!owner.can_write || (item->is_last_use && fchown(item->copy, owner.uid, (gid_t)-1) == 0));
    OWNED(user_rights) struct user_rights rights = cache_owner_assume(owner);
    if (rights.has_failed)
        return error_new(ERROR_SYSTEM, "cannot act as user %u, whose cache it is", owner.uid);
    TRY(make_directories(directory));
    OWNED(close) int marker = open(checksum, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (marker < 0)
        return error_errno("cannot write %s", path);
    return links && link_copy(path, item->copy) ? NULL : write_item(path, item);
}

struct error *cache_put(const char *key, const char *role, const struct cache_item *item)
{
    OWNED(free) char *directory = cache_directory();
    if (!directory)
        return error_new(ERROR_ABSENT, "no cache: neither XDG_CACHE_HOME nor HOME is set");
    const char *limit = getenv("SONDE_CACHE_SIZE");
    if (limit && *limit && !text_to_size(limit, &(uint64_t){0}))
        return error_new(ERROR_USAGE, "SONDE_CACHE_SIZE is '%s', not a size such as 500M", limit);
    OWNED(free) char *variant = choose_variant(key, role, item->content);
    if (!variant) {
        cache_touch(key);
        return NULL;
    }
    if (!is_small_enough(item->content.size))
        return error_new(ERROR_UNSUPPORTED,
                         "%s is over half of the cache's size; raise SONDE_CACHE_SIZE",
                         text_of_size(item->content.size).text);
    struct cache_owner owner = cache_owner_of(directory);
    TRY(must_suit_owner(owner, item));
    return add_item(owner, key, variant, item);
}

void cache_note_path(const char *key, const char *path)
{
    AS_CACHE_OWNER();
    OWNED(free) char *link = cache_path(key, PATH_LINK);
    OWNED(free) char *text = xformat(PATH_LINK_PREFIX "%s", path);
    if (link)
        (void)!symlink(text, link);
}

char *cache_recorded_path(const char *key)
{
    OWNED(free) char *link = cache_path(key, PATH_LINK);
    char text[PATH_MAX] = "";
    bool is_there =
        link && readlink(link, text, sizeof(text) - 1) > 0 && text_starts(text, PATH_LINK_PREFIX);
    return is_there ? xstrdup(text + strlen(PATH_LINK_PREFIX)) : NULL;
}

static int by_use(const void *first, const void *second)
{
    const struct cache_file *a = first, *b = second;
    return COMPARE(a->used_at, b->used_at) ?: strcmp(a->path, b->path);
}

void cache_list(cache_files *files)
{
    AS_CACHE_OWNER();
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

bool cache_remove(const struct cache_file *file)
{
    AS_CACHE_OWNER();
    if (unlink(file->path) != 0)
        return errno == ENOENT; /* another process was quicker */
    OWNED(free) char *directory = path_directory(file->path);
    OWNED(free) char *prefix = xformat(".%s.", file->role);
    OWNED(strings) string_vector others = {0};
    directory_list(directory, &others);
    DIR *entries = opendir(directory);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (text_starts(entry->d_name, prefix) ||
            (!others.count && text_equal(entry->d_name, PATH_LINK)))
            unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        closedir(entries);
    rmdir(directory); /* fails while it has other files */
    return true;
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
        freed += cache_remove(file) ? file->size : 0;
    }
    return freed;
}
