#include "profile/input/sources.h"

#include "base/limits.h"
#include "base/pack.h"
#include "os/clock.h"
#include "os/file.h"

char *source_member_name(const char *path)
{
    /* Not the path itself: with ".." in it, tar would refuse to unpack the member. */
    return xformat("sources/%016" PRIx64 "/%s", hash_bytes(path, strlen(path)), path_base(path));
}

static struct error *read_source(const char *path, struct source_file *source)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_errno("%s", path);
    source->modified_at = timespec_ns(status.st_mtim);
    source->text.count = 0;
    return status.st_size ? file_read_regular(path, MAX_SOURCE_SIZE, &source->text)
                          : error_new(ERROR_ABSENT, "%s: the file is empty", path);
}

static bool read_from_archive(const struct recording *recording, const char *path,
                              struct source_file *source)
{
    OWNED(free) char *member = source_member_name(path);
    struct bytes packed =
        recording->bundle ? bundle_member(recording->bundle, member) : (struct bytes){0};
    if (!packed.data)
        return false;
    pack_bytes(&source->text, packed.data, packed.size);
    vector_reserve(&source->text, 1)[packed.size] = '\0';
    return true;
}

static bool read_under_symfs(const struct recording *recording, const char *path,
                             struct source_file *source)
{
    const char *symfs = store_options(recording->store)->symfs;
    if (!symfs)
        return false;
    OWNED(free) char *moved = xformat("%s/%s", symfs, path);
    OWNED(free) char *inside = source_inside(symfs, moved) ?: source_inside(symfs, path);
    return (recording->is_own && succeeded(read_source(moved, source))) ||
           (inside && succeeded(read_source(inside, source)));
}

#define HOW_TO_ALLOW "--source-dir DIR allows the files under DIR"

/* The failure is the same whether the file is there or not, since it may go into a page. */
static struct error *read_at_path(const struct recording *recording, struct module *module,
                                  const char *path, struct source_file *source)
{
    if (recording->is_own)
        return read_source(path, source);
    struct object *object = module ? module_object(module) : NULL;
    const uint8_t *md5 = object ? object_file_md5(object, path) : NULL;
    if (md5 && succeeded(read_source(path, source)) && source_has_checksum(&source->text, md5))
        return NULL;
    source->text.count = 0;
    source->is_withheld = access(path, R_OK) == 0;
    return error_new(ERROR_UNSUPPORTED, "%s: not taken from this machine, since %s; " HOW_TO_ALLOW,
                     path, recording->why_not_own ?: "the recording may be anyone's");
}

struct error *recording_source(const struct recording *recording, struct module *module,
                               const char *path, struct source_file *source)
{
    if (read_from_archive(recording, path, source) || read_under_symfs(recording, path, source))
        return NULL;
    bool is_by_base_name;
    OWNED(free)
    char *named = source_folders_find(&recording->source_folders, path, &is_by_base_name);
    if (named && !is_by_base_name)
        return read_source(named, source);
    struct error *error = read_at_path(recording, module, path, source);
    if (!error || !named)
        return error;
    error_free(error);
    source->is_withheld = false;
    return read_source(named, source);
}

char *withheld_sources_text(const struct recording *recording, size_t count, const char *example)
{
    OWNED(free)
    char *files =
        count > 1 ? xformat("%zu source files, such as", count) : xstrdup("the source file");
    return xformat("left out %s %s, since %s; " HOW_TO_ALLOW, files, example,
                   recording->why_not_own);
}

void source_file_cleanup(struct source_file *source)
{
    vector_free(&source->text);
}
