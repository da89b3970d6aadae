#include "base/format/paths.h"

#include "base/cleanup.h"
#include "base/text.h"

/* Works on the text alone, since the file may be another machine's. To be freed. */
static char *path_normalized(const char *path)
{
    OWNED(strings) string_vector parts = {0};
    OWNED(vector) string_vector kept = {0};
    text_split(path, "/", &parts);
    vector_each(part, &parts) {
        if (text_equal(*part, "..") && kept.count && !text_equal(*vector_last(&kept), ".."))
            kept.count--;
        else if (!text_equal(*part, "."))
            vector_push(&kept, *part);
    }
    OWNED(free) char *joined = text_join(&kept, "/");
    return xformat("%s%s", *path == '/' ? "/" : "", joined);
}

uint32_t path_set_add(struct path_set *set, const char *path)
{
    OWNED(free) char *normal = path_normalized(path);
    size_t known = set->paths.values.count;
    uint32_t id = intern_string(&set->paths, normal);
    for (const char *at = normal; id > known && *at; at++)
        if (at == normal || at[-1] == '/')
            ++*vector_at(&set->uses, intern_string(&set->endings, at));
    return id;
}

const char *path_set_ending(const struct path_set *set, uint32_t id)
{
    const char *path = intern_get(&set->paths, id);
    for (size_t length = strlen(path), at = length; at-- > 1;)
        if (path[at - 1] == '/' &&
            set->uses.items[intern_find(&set->endings, path + at, length - at)] == 1)
            return path + at;
    return path;
}

void path_set_cleanup(struct path_set *set)
{
    intern_cleanup(&set->paths);
    intern_cleanup(&set->endings);
    vector_free(&set->uses);
}
