#include "profile/archive/path_finder.h"

#include "base/text.h"

#include <ctype.h>

#define DIGITS "0123456789"
/* What may stand before a path, and after a file's name. */
#define OPENERS " ([{<\"'`=:@,;|\\"
#define CLOSERS " )]}>\"'`:,;|"

static const struct path_span no_path;

static bool has_folder(struct path_span span)
{
    return span.start && memchr(span.start, '/', (size_t)(span.end - span.start));
}

static const char *last_part(struct path_span span)
{
    const char *slash = memrchr(span.start, '/', (size_t)(span.end - span.start));
    return slash ? slash + 1 : span.start;
}

bool path_has_extension(struct path_span path)
{
    enum { MAX_EXTENSION = 7 };
    const char *at = path.end;
    while (at > path.start && isalnum((unsigned char)at[-1]))
        at--;
    return at > last_part(path) + 1 && at[-1] == '.' && at < path.end &&
           isalpha((unsigned char)*at) && path.end - at <= MAX_EXTENSION;
}

/* After ":12" or ":12:3"; `text` itself if it starts with neither. */
static const char *after_position(const char *text)
{
    while (*text == ':' && isdigit((unsigned char)text[1]))
        text += 1 + strspn(text + 1, DIGITS);
    return text;
}

/* "(lambda at PATH:4:5)", "(unnamed struct at PATH:4:5)" and their like. */
static struct path_span in_clang_name(const char *text)
{
    for (const char *at = text; (at = strchr(at, '(')); at++) {
        if (!text_starts(at, "(lambda ") && !text_starts(at, "(unnamed ") &&
            !text_starts(at, "(anonymous "))
            continue;
        const char *start = strstr(at, " at ");
        if (!start || start > strchrnul(at, ')'))
            continue;
        struct path_span path = {start + strlen(" at "), strchrnul(start, ':')};
        while (*path.end &&
               (after_position(path.end) == path.end || *after_position(path.end) != ')'))
            path.end = strchrnul(path.end + 1, ':');
        if (has_folder(path))
            return path;
    }
    return no_path;
}

/* "py::NAME:PATH" */
static struct path_span in_python_name(const char *text)
{
    const char *colon = text_starts(text, "py::") ? strchr(text + strlen("py::"), ':') : NULL;
    return colon ? (struct path_span){colon + 1, colon + strlen(colon)} : no_path;
}

/* "JS:*NAME PATH:3:1". A name with a slash, such as a bundler's, is counted as part of the path. */
static struct path_span in_v8_name(const char *text)
{
    const char *name = text;
    while (isalpha((unsigned char)*name))
        name++;
    if (name == text || *name != ':' || name[1] == ':' || !strchr(name, ' '))
        return no_path;
    name += 1 + strspn(name + 1, "~*^+'");
    const char *end = strchrnul(name, ':');
    while (*after_position(end))
        end = strchrnul(end + 1, ':');
    if (!*end)
        return no_path;
    const char *slash = strchrnul(name, '/'), *space = strchr(name, ' ');
    if (slash < space)
        return (struct path_span){name, end};
    /* Names have spaces too, and only an absolute path shows where it starts. */
    if (slash[-1] == ' ')
        return (struct path_span){slash, end};
    if ((text_starts(name, "get ") || text_starts(name, "set ")) &&
        strchrnul(space + 1, ' ') < slash)
        space = strchr(space + 1, ' ');
    return (struct path_span){space + 1, end};
}

/* Where the word starts that has this slash. */
static const char *word_start(const char *text, const char *slash)
{
    while (slash > text && !strchr(OPENERS "*/", slash[-1]))
        slash--;
    return slash;
}

static bool is_rooted(const char *text, const char *start, const char *slash)
{
    size_t lead = (size_t)(slash - start);
    if (lead)
        return strspn(start, ".") == lead || (lead == 1 && *start == '~');
    bool is_operator = slash - text >= (ptrdiff_t)strlen("operator ") &&
                       text_starts(slash - strlen("operator "), "operator ");
    return !is_operator && slash[1] && slash[1] != ' ';
}

/* A folder's name can hold anything, so the path is taken to run up to the last slash. */
static struct path_span to_last_slash(const char *start)
{
    const char *slash = strrchr(start, '/');
    return (struct path_span){start, slash + strcspn(slash, CLOSERS)};
}

static bool is_script(struct path_span path)
{
    static const char *const endings[] = {".js", ".mjs", ".cjs", ".py", ".rb", ".lua", ".php"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if ((size_t)(path.end - path.start) > strlen(endings[i]) &&
            text_starts(path.end - strlen(endings[i]), endings[i]))
            return true;
    return false;
}

static struct path_span in_other_name(const char *text)
{
    for (const char *slash = text; (slash = strchr(slash, '/')); slash++) {
        const char *start = word_start(text, slash);
        if (start > text && start[-1] == '/')
            continue;
        /* Go names a package that is in no module "_/FOLDER", and escapes the spaces. */
        if (slash == start + 1 && *start == '_')
            return (struct path_span){slash, slash + strcspn(slash, CLOSERS "([")};
        if (is_rooted(text, start, slash))
            return to_last_slash(start);
        struct path_span word = {start, slash + strcspn(slash, CLOSERS)};
        if (is_script(word) || (path_has_extension(word) && after_position(word.end) > word.end))
            return word;
    }
    return no_path;
}

/* The "file://" of a URL says nothing private. */
static struct path_span without_scheme(struct path_span path)
{
    const char *colon = path.start;
    while (colon < path.end && isalpha((unsigned char)*colon))
        colon++;
    if (colon < path.end && text_starts(colon, "://"))
        path.start = colon + 1;
    while (path.start + 1 < path.end && text_starts(path.start, "//"))
        path.start++;
    return path;
}

struct path_span path_in_symbol(const char *symbol)
{
    if (!strchr(symbol, '/'))
        return no_path;
    struct path_span path = in_python_name(symbol);
    if (!path.start)
        path = in_v8_name(symbol);
    if (path.start && text_starts(path.start, "node:"))
        return no_path;
    if (!has_folder(path))
        path = in_clang_name(symbol);
    if (!path.start)
        path = in_other_name(symbol);
    return path.start ? without_scheme(path) : no_path;
}

struct path_span path_in_label(const char *label, bool is_cut, const struct intern_table *folders)
{
    for (const char *slash = label; (slash = strchr(slash, '/')); slash++) {
        const char *start = word_start(label, slash);
        struct path_span word = {start, slash + strcspn(slash, CLOSERS)};
        struct path_span path = to_last_slash(start);
        if (is_rooted(label, start, slash))
            return without_scheme(path);
        if (start == slash)
            continue;
        bool is_kernel_thread = text_starts(label, "kworker/") || isdigit((unsigned char)slash[1]);
        if ((is_cut && !is_kernel_thread) || last_part(word) > slash + 1 ||
            path_has_extension(path) || intern_find(folders, start, (size_t)(slash - start)))
            return (struct path_span){label, path.end}; /* its first folder may have spaces */
    }
    return no_path;
}
