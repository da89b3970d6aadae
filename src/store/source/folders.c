#include "store/source/folders.h"

#include "base/text.h"
#include "os/file.h"

#include <md5.h>

#define PACKAGED_SOURCES "/usr/src/debug"

char *source_inside(const char *folder, const char *path)
{
    OWNED(free) char *root = realpath(folder, NULL);
    OWNED(free) char *real = root ? realpath(path, NULL) : NULL;
    struct stat status;
    if (!real || stat(real, &status) != 0 || !S_ISREG(status.st_mode) || !text_starts(real, root))
        return NULL;
    return text_equal(root, "/") || real[strlen(root)] == '/' ? TAKE(real) : NULL;
}

/* The result is spelt as the user spelt the folder. */
static char *find_ending(const source_folders *folders, const char *ending)
{
    vector_each(folder, folders) {
        OWNED(free) char *candidate = xformat("%s/%s", *folder, ending);
        OWNED(free) char *real = source_inside(*folder, candidate);
        if (real)
            return TAKE(candidate);
    }
    return NULL;
}

char *source_folders_find(const source_folders *folders, const char *path, bool *is_by_base_name)
{
    char *found = NULL;
    for (const char *end = path + strspn(path, "/"); !found && strchr(end, '/');) {
        found = find_ending(folders, end);
        end = strchr(end, '/');
        end += strspn(end, "/");
    }
    vector_each(folder, folders)
        found = found ?: source_inside(*folder, path);
    found = found ?: source_inside(PACKAGED_SOURCES, path);
    *is_by_base_name = !found;
    return found ?: find_ending(folders, path_base(path));
}

bool source_has_checksum(const byte_vector *text, const uint8_t *md5)
{
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5_CTX state;
    MD5Init(&state);
    MD5Update(&state, text->items, text->count);
    MD5Final(digest, &state);
    return memcmp(digest, md5, sizeof(digest)) == 0;
}
