#include "profile/archive/folder_hider.h"

#include "base/pack.h"
#include "base/text.h"
#include "os/file.h"
#include "profile/archive/path_finder.h"

void folder_hider_cleanup(struct folder_hider *hider)
{
    path_set_cleanup(&hider->paths);
    strings_cleanup(&hider->short_paths);
    intern_cleanup(&hider->tagged);
    vector_free(&hider->tags);
    map_cleanup(&hider->taken_tags);
    intern_cleanup(&hider->folder_names);
}

static char *span_text(struct path_span span)
{
    return xstrndup(span.start, (size_t)(span.end - span.start));
}

void folder_hider_note_path(struct folder_hider *hider, const char *path)
{
    path_set_add(&hider->paths, path);
}

void folder_hider_note_symbol(struct folder_hider *hider, const char *symbol)
{
    for (struct path_span span; (span = path_in_symbol(symbol)).start; symbol = span.end) {
        OWNED(free) char *path = span_text(span);
        folder_hider_note_path(hider, path);
    }
}

void folder_hider_note_folders(struct folder_hider *hider, const char *path)
{
    OWNED(free) char *folder = path_directory(path);
    OWNED(strings) string_vector names = {0};
    text_split(folder, "/ ", &names);
    vector_each(name, &names)
        intern_string(&hider->folder_names, *name);
}

/* Too few bits to work the text out from. */
static uint32_t tag_of(struct folder_hider *hider, const char *text, size_t length)
{
    uint32_t id = intern(&hider->tagged, text, length);
    if (id >= hider->tags.count) {
        uint32_t tag = hash_bytes(text, length) & UINT16_MAX;
        while (map_get(&hider->taken_tags, tag))
            tag += UINT16_MAX + 1U;
        *map_slot(&hider->taken_tags, tag) = true;
        *vector_at(&hider->tags, id) = tag;
    }
    return hider->tags.items[id];
}

char *folder_hider_ending(struct folder_hider *hider, const char *ending)
{
    const char *base = path_base(ending);
    size_t length = (size_t)(base - ending);
    /* A folder of one letter says less than its digits would. */
    return length <= strlen("a/") ? xstrdup(ending)
                                  : xformat("%04x/%s", tag_of(hider, ending, length), base);
}

char *folder_hider_path(struct folder_hider *hider, const char *path)
{
    uint32_t id = path_set_add(&hider->paths, path);
    char **known = vector_at(&hider->short_paths, id);
    *known = *known ?: folder_hider_ending(hider, path_set_ending(&hider->paths, id));
    return xstrdup(*known);
}

char *folder_hider_symbol(struct folder_hider *hider, const char *symbol)
{
    byte_vector out = {0};
    for (struct path_span span; (span = path_in_symbol(symbol)).start; symbol = span.end) {
        OWNED(free) char *path = span_text(span);
        OWNED(free) char *short_path = folder_hider_path(hider, path);
        pack_bytes(&out, symbol, (size_t)(span.start - symbol));
        pack_bytes(&out, "/", *short_path != '/');
        pack_bytes(&out, short_path, strlen(short_path));
    }
    pack_bytes(&out, symbol, strlen(symbol) + 1);
    return (char *)out.items;
}

char *folder_hider_label(struct folder_hider *hider, const char *label, size_t max_length)
{
    bool is_cut = strlen(label) >= max_length;
    struct path_span span = path_in_label(label, is_cut, &hider->folder_names);
    if (!span.start)
        return xstrdup(label);
    int lead = (int)(span.start - label);
    OWNED(free) char *path = span_text(span);
    /* The last part is a folder too, unless it is seen to be a file. */
    if (!path_has_extension(span) || is_cut ||
        intern_find(&hider->folder_names, path_base(path), strlen(path_base(path))))
        return xformat("%.*s/%04x", lead, label, tag_of(hider, span.start, strlen(span.start)));
    OWNED(free) char *short_path = folder_hider_path(hider, path);
    return xformat("%.*s/%s%s", lead, label, short_path, span.end);
}
