#include "object/dwarf/paths.h"

#include "base/text.h"

#include <dwarf.h>

struct entry_format {
    uint8_t count;
    struct {
        uint64_t content;
        uint16_t form;
    } columns[UINT8_MAX];
};

/* Returns the number of entries that follow. */
static uint64_t read_format(struct entry_format *format, struct cursor *header)
{
    const uint8_t *count = cursor_take(header, 1);
    if (!count)
        return 0;
    format->count = *count;
    for (size_t i = 0; i < format->count; i++) {
        format->columns[i].content = cursor_uleb(header);
        format->columns[i].form = cursor_uleb(header);
    }
    return cursor_uleb(header);
}

static struct dwarf_source read_entry(const struct entry_format *format,
                                      const struct dwarf_unit *unit, struct cursor *header,
                                      struct dwarf_encoding encoding)
{
    struct dwarf_source entry = {0};
    const uint8_t *start = header->at;
    for (size_t i = 0; i < format->count; i++) {
        struct dwarf_value value = dwarf_form_read(header, format->columns[i].form, encoding);
        if (format->columns[i].content == DW_LNCT_path)
            entry.name = dwarf_unit_string(unit, value);
        else if (format->columns[i].content == DW_LNCT_directory_index)
            entry.directory = value.number;
        else if (format->columns[i].content == DW_LNCT_MD5 && value.form == DW_FORM_data16)
            entry.md5 = value.data;
    }
    if (header->at == start)
        cursor_fail(header);
    return entry;
}

bool dwarf_paths_read_old_source(struct dwarf_paths *paths, struct cursor *cursor)
{
    struct dwarf_source source = {.name = cursor_string(cursor)};
    if (!*source.name)
        return false;
    source.directory = cursor_uleb(cursor);
    cursor_uleb(cursor); /* time */
    cursor_uleb(cursor); /* size */
    vector_push(&paths->sources, source);
    return true;
}

static void read_old_lists(struct dwarf_paths *paths, struct cursor *header)
{
    vector_push(&paths->directories, paths->unit_directory);
    for (const char *name = cursor_string(header); *name; name = cursor_string(header))
        vector_push(&paths->directories, name);
    vector_push(&paths->sources, (struct dwarf_source){0}); /* they count from 1 */
    while (dwarf_paths_read_old_source(paths, header))
        continue;
}

void dwarf_paths_read(struct dwarf_paths *paths, const struct dwarf_unit *unit,
                      struct cursor *header, struct dwarf_encoding encoding)
{
    if (encoding.version < 5) {
        read_old_lists(paths, header);
        return;
    }
    struct entry_format format;
    for (uint64_t left = read_format(&format, header); left && !header->failed; left--)
        vector_push(&paths->directories, read_entry(&format, unit, header, encoding).name);
    for (uint64_t left = read_format(&format, header); left && !header->failed; left--)
        vector_push(&paths->sources, read_entry(&format, unit, header, encoding));
}

const char *dwarf_path_join(struct arena *arena, const char *directory, const char *name)
{
    if (*name == '/' || !directory || !*directory)
        return name;
    return arena_format(arena, "%s%s%s", directory, text_ends(directory, "/") ? "" : "/", name);
}

static const char *full_path(const struct dwarf_paths *paths, const struct dwarf_source *source)
{
    if (source->directory >= paths->directories.count)
        return source->name;
    const char *directory = paths->directories.items[source->directory];
    const char *path = dwarf_path_join(paths->arena, directory, source->name);
    /* Directory 0 is the unit's own, even where a prefix map has made it relative. */
    if (!source->directory && directory && *directory)
        return path;
    return dwarf_path_join(paths->arena, paths->unit_directory ?: paths->directories.items[0],
                           path);
}

const char *dwarf_paths_get(struct dwarf_paths *paths, uint64_t index)
{
    if (index >= paths->sources.count)
        return NULL;
    struct dwarf_source *source = &paths->sources.items[index];
    if (!source->path && source->name)
        source->path = full_path(paths, source);
    return source->path;
}

const uint8_t *dwarf_paths_md5(const struct dwarf_paths *paths, const char *path)
{
    static const uint8_t not_computed[16];
    vector_each(source, &paths->sources)
        if (source->md5 && source->path && text_equal(source->path, path) &&
            memcmp(source->md5, not_computed, sizeof(not_computed)) != 0)
            return source->md5;
    return NULL;
}

void dwarf_paths_cleanup(struct dwarf_paths *paths)
{
    vector_free(&paths->directories);
    vector_free(&paths->sources);
}
