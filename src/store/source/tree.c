#include "store/source/tree.h"

#include "base/intern.h"
#include "base/limits.h"
#include "base/text.h"
#include "os/file.h"
#include "store/source/folders.h"

#include <ctype.h>

enum { TAB_WIDTH = 8, MAX_SHOWN_LENGTH = 400 };

struct source_copy {
    char *path; /* NULL if none was found */
    byte_vector text;
    u32_vector starts;
    bool is_by_base_name; /* only the file's own name agrees, and none of its folders */
    bool needs_checksum;  /* it is in no folder that the user named */
};

struct source_tree {
    source_folders folders;
    bool has_source_folders; /* from --source */
    struct intern_table paths, shown;
    VECTOR(struct source_copy) copies; /* by the id of the path */
};

const char *source_line_shown(struct arena *arena, const uint8_t *start)
{
    char expanded[MAX_SHOWN_LENGTH + TAB_WIDTH];
    size_t length = 0;
    for (const uint8_t *at = start; *at && *at != '\n' && *at != '\r' && length < MAX_SHOWN_LENGTH;
         at++) {
        do
            expanded[length++] = *at == '\t' ? ' ' : (char)*at;
        while (*at == '\t' && length % TAB_WIDTH);
    }
    expanded[length] = '\0';
    OWNED(free) char *printable = text_printable(expanded);
    return arena_string(arena, printable);
}

void source_line_starts(const byte_vector *text, u32_vector *starts)
{
    for (uint32_t at = 0; at < MIN(text->count, UINT32_MAX); at++)
        if (!at || text->items[at - 1] == '\n')
            vector_push(starts, at);
}

struct source_tree *source_tree_new(const struct kernel_paths *places)
{
    struct source_tree tree = {.has_source_folders = places->sources.count};
    vector_each(folder, &places->sources)
        vector_push(&tree.folders, *folder);
    vector_each(folder, &places->modules)
        vector_push(&tree.folders, *folder);
    if (places->symfs)
        vector_push(&tree.folders, places->symfs);
    return xmemdup(&tree, sizeof(tree));
}

void source_tree_free(struct source_tree *tree)
{
    if (!tree)
        return;
    vector_each(copy, &tree->copies) {
        free(copy->path);
        vector_free(&copy->text);
        vector_free(&copy->starts);
    }
    vector_free(&tree->copies);
    vector_free(&tree->folders);
    intern_cleanup(&tree->paths);
    intern_cleanup(&tree->shown);
    free(tree);
}

static bool load(struct source_copy *copy, char *owned_path)
{
    OWNED(free) char *path = owned_path;
    copy->text.count = 0;
    if (!succeeded(file_read_regular(path, MAX_SOURCE_SIZE, &copy->text)))
        return false;
    copy->path = TAKE(path);
    source_line_starts(&copy->text, &copy->starts);
    return true;
}

static void find(const struct source_tree *tree, const char *path, struct source_copy *copy)
{
    char *named = source_folders_find(&tree->folders, path, &copy->is_by_base_name);
    if (named && load(copy, named))
        return;
    copy->is_by_base_name = false;
    copy->needs_checksum = true;
    load(copy, xstrdup(path));
}

static const struct source_copy *copy_of(struct source_tree *tree, const char *path)
{
    uint32_t id = intern_string(&tree->paths, path);
    if (id >= tree->copies.count)
        find(tree, path, vector_at(&tree->copies, id));
    return &tree->copies.items[id];
}

static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

const char *source_find_name(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = text; length && (at = strstr(at, name)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[length]))
            return at;
    return NULL;
}

enum function_place { FUNCTION_IN_PLACE, FUNCTION_ELSEWHERE, FUNCTION_ABSENT };

/* DWARF rarely has a checksum, but it does say on which line each function's name stands. */
static enum function_place find_function(const struct source_copy *copy,
                                         const struct source_frame *frame)
{
    uint32_t line = frame->function_line;
    if (!frame->function || !line || strpbrk(frame->function, ":<"))
        return FUNCTION_IN_PLACE;
    const char *text = (const char *)copy->text.items;
    if (line <= copy->starts.count) {
        const char *start = text + copy->starts.items[line - 1];
        const char *name = source_find_name(start, frame->function);
        if (name && name < strchrnul(start, '\n'))
            return FUNCTION_IN_PLACE;
    }
    return source_find_name(text, frame->function) ? FUNCTION_ELSEWHERE : FUNCTION_ABSENT;
}

/* Interned, so that a log that repeats itself takes no more memory. */
static const char *kept(struct source_tree *tree, const char *text)
{
    uint32_t id = intern_string(&tree->shown, text);
    return intern_get(&tree->shown, id);
}

static struct source_excerpt excerpt_of(struct source_tree *tree, const struct source_copy *copy,
                                        const struct source_frame *frame, uint32_t reach)
{
    struct source_excerpt excerpt = {0};
    /* A macro may have made the name, so its absence alone proves nothing. */
    enum function_place place = find_function(copy, frame);
    if (place == FUNCTION_ABSENT && copy->is_by_base_name)
        return excerpt;
    OWNED(arena) struct arena scratch = {0};
    OWNED(free) char *path = text_printable(copy->path);
    if (frame->line > copy->starts.count) {
        excerpt.warning =
            kept(tree, arena_format(&scratch, "%s has only %zu lines", path, copy->starts.count));
        return excerpt;
    }
    if (place == FUNCTION_ELSEWHERE)
        excerpt.warning = kept(tree, arena_format(&scratch, "the function is not at line %u of %s",
                                                  frame->function_line, path));
    excerpt.first_line = frame->line > reach ? frame->line - reach : 1;
    for (size_t line = excerpt.first_line; line <= MIN(frame->line + reach, copy->starts.count);
         line++)
        excerpt.lines[excerpt.count++] = kept(
            tree, source_line_shown(&scratch, copy->text.items + copy->starts.items[line - 1]));
    return excerpt;
}

static const struct source_copy *copy_for(struct source_tree *tree,
                                          const struct source_frame *frame)
{
    const struct source_copy *copy = frame->file && frame->line ? copy_of(tree, frame->file) : NULL;
    return copy && copy->path ? copy : NULL;
}

static bool has_source_suffix(const char *path)
{
    static const char *const suffixes[] = {".c",   ".h",   ".cc", ".cpp", ".cxx", ".hh",
                                           ".hpp", ".tcc", ".rs", ".go",  ".cu",  ".zig"};
    OWNED(free) char *real = realpath(path, NULL);
    for (size_t i = 0; real && i < ARRAY_SIZE(suffixes); i++)
        if (text_ends(real, suffixes[i]))
            return true;
    return false;
}

/* gcc gives no checksum. A file of code that has the function on its line is the next best. */
static bool defines_function(const struct source_copy *copy, const struct source_frame *frame)
{
    if (!frame->function || !frame->function_line || !has_source_suffix(copy->path))
        return false;
    OWNED(free) char *name = xstrndup(frame->function, strcspn(frame->function, "<("));
    struct source_frame bare = {.function = name, .function_line = frame->function_line};
    for (const char *at = name; (at = strpbrk(at, ":."));)
        bare.function = ++at;
    return find_function(copy, &bare) == FUNCTION_IN_PLACE;
}

struct source_excerpt source_tree_excerpt(struct source_tree *tree,
                                          const struct source_frame *frame)
{
    const struct source_copy *copy = copy_for(tree, frame);
    if (!copy)
        return (struct source_excerpt){0};
    if (!copy->needs_checksum ||
        (frame->file_md5 ? source_has_checksum(&copy->text, frame->file_md5)
                         : !tree->has_source_folders && defines_function(copy, frame)))
        return excerpt_of(tree, copy, frame, EXCERPT_REACH);
    OWNED(free) char *path = text_printable(copy->path);
    return (struct source_excerpt){.withheld = kept(tree, path)};
}

const char *source_tree_unshown_line(struct source_tree *tree, const struct source_frame *frame)
{
    const struct source_copy *copy = copy_for(tree, frame);
    struct source_excerpt line =
        copy ? excerpt_of(tree, copy, frame, 0) : (struct source_excerpt){0};
    return line.warning ? NULL : line.lines[0];
}
