#include "klog/dyndbg/dyndbg.h"

#include "base/lines.h"
#include "base/text.h"
#include "os/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>

/* Enough of a format to tell it from another on its line, and within the 4 KB of a command. */
enum { QUOTED_FORMAT_LIMIT = 800 };

struct error *dyndbg_control_path(const char **path)
{
    static const char *const places[] = {"/proc/dynamic_debug/control",
                                         "/sys/kernel/debug/dynamic_debug/control"};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (access(places[i], F_OK) == 0) {
            *path = places[i];
            return NULL;
        }
    return error_new(ERROR_UNSUPPORTED,
                     "there is no %s: this kernel was built without CONFIG_DYNAMIC_DEBUG, or is "
                     "older than 5.7 and needs root and a mounted debugfs",
                     places[0]);
}

static bool is_octal_escape(const char *text)
{
    return text[0] == '\\' && strspn(text + 1, "01234567") >= 3;
}

/* Kernels write a newline as \012, or from 6.1 as \n. */
static char *unescaped(const char *text, const char *end)
{
    static const char letters[] = "nrt\"", bytes[] = "\n\r\t\"";
    char *plain = xmalloc((size_t)(end - text) + 1), *out = plain;
    while (text < end) {
        const char *letter = text[0] == '\\' && text + 1 < end ? strchr(letters, text[1]) : NULL;
        if (is_octal_escape(text)) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 4;
        } else if (letter) {
            *out++ = bytes[letter - letters];
            text += 2;
        } else {
            *out++ = *text++;
        }
    }
    *out = 0;
    return plain;
}

static void site_cleanup(struct debug_site *site)
{
    free(site->module);
    free(site->file);
    free(site->function);
    free(site->format);
    free(site->class_name);
}

/* FILE:LINE [MODULE]FUNCTION =FLAGS "FORMAT" class:NAME */
static bool site_parse(const char *line, struct debug_site *site)
{
    char number[10];
    int format_at = 0;
    sscanf(line, "%m[^:\t]:%9[0-9] [%m[^]]]%ms =%15s \"%n", &site->file, number, &site->module,
           &site->function, site->flags, &format_at);
    const char *end = format_at ? strrchr(line + format_at, '"') : NULL;
    if (!end)
        return false;
    site->line = (uint32_t)strtoul(number, NULL, 10);
    site->format = unescaped(line + format_at, end);
    if (text_starts(end, "\" class:"))
        site->class_name = xstrdup(end + strlen("\" class:"));
    return true;
}

static int by_line(const struct debug_site *a, const struct debug_site *b)
{
    return strcmp(a->module, b->module) ?: strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static int by_site(const void *left, const void *right)
{
    const struct debug_site *a = left, *b = right;
    return by_line(a, b) ?: strcmp(a->format, b->format) ?: strcmp(a->function, b->function);
}

struct error *debug_sites_read(const char *path, debug_sites *sites)
{
    OWNED(vector) byte_vector content = {0};
    TRY(file_read(path, &content));
    struct cursor file = {.at = content.items, .end = content.items + content.count};
    struct line line;
    for (size_t number = 1; line_next(&file, &line); number++) {
        OWNED(free) char *text = xstrndup((const char *)line.text.at, cursor_left(&line.text));
        struct debug_site site = {0};
        if (site_parse(text, &site)) {
            vector_push(sites, site);
            continue;
        }
        bool starts_as_site = site.module;
        site_cleanup(&site);
        if (starts_as_site && strchr(text, '='))
            return error_new(ERROR_CORRUPT, "%s:%zu: this site's line is cut short or wrapped",
                             path, number);
    }
    vector_sort(sites, by_site);
    return sites->count ? NULL : error_new(ERROR_ABSENT, "%s lists no dynamic-debug site", path);
}

void debug_sites_cleanup(debug_sites *sites)
{
    vector_each(site, sites)
        site_cleanup(site);
    vector_free(sites);
}

bool debug_site_needs(const struct debug_site *site, enum debug_change change)
{
    return site->is_chosen && debug_site_is_on(site) != (change == DEBUG_ON);
}

/* As when one macro holds several messages. */
static bool shares_line_with_other_format(const debug_sites *sites, const struct debug_site *site)
{
    const struct debug_site *first = site, *last = site;
    while (first > sites->items && by_line(first - 1, site) == 0)
        first--;
    while (last < vector_last(sites) && by_line(last + 1, site) == 0)
        last++;
    return !text_equal(first->format, last->format);
}

/* The kernel splits commands at ';' and spaces before it looks at quotes, but it takes octal. */
static char *format_term(const char *format)
{
    char escaped[4 * QUOTED_FORMAT_LIMIT + 1] = "", *out = escaped;
    for (size_t i = 0; format[i] && i < QUOTED_FORMAT_LIMIT; i++) {
        unsigned char byte = (unsigned char)format[i];
        out += sprintf(out, isalnum(byte) || byte == '%' ? "%c" : "\\%03o", byte);
    }
    return xformat("format ^%s", escaped);
}

/* A file's name takes no octal, but `?` stands for any one byte. */
static char *file_pattern(const char *file)
{
    char *pattern = xstrdup(file);
    for (char *at = pattern; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/._+-", *at))
            *at = '?';
    return pattern;
}

/* A command has room for four terms. */
static char *command_with(const debug_sites *sites, const struct debug_site *site, char operation,
                          const char *flags)
{
    OWNED(free)
    char *last_term = site->class_name ? xformat("class %s", site->class_name)
                      : shares_line_with_other_format(sites, site)
                          ? format_term(site->format)
                          : xformat("func %s", site->function);
    OWNED(free) char *file = file_pattern(site->file);
    return xformat("module %s file %s line %u %s %c%s", site->module, file, site->line, last_term,
                   operation, flags);
}

char *debug_site_command(const debug_sites *sites, const struct debug_site *site,
                         enum debug_change change)
{
    return command_with(sites, site, change == DEBUG_ON ? '+' : '-', "p");
}

static struct error *confirm(const char *path, const debug_sites *sites, enum debug_change change,
                             bool is_restored)
{
    OWNED(debug_sites) debug_sites now = {0};
    TRY(debug_sites_read(path, &now));
    vector_each(site, sites) {
        const struct debug_site *found =
            debug_site_needs(site, change)
                ? bsearch(site, now.items, now.count, sizeof(*site), by_site)
                : NULL;
        if (found && (is_restored ? !text_equal(found->flags, site->flags)
                                  : debug_site_is_on(found) == debug_site_is_on(site)))
            return error_new(ERROR_SYSTEM, "the kernel left %s:%u [%s] at =%s", site->file,
                             site->line, site->module, found->flags);
    }
    return NULL;
}

static struct error *apply(const char *path, const debug_sites *sites, enum debug_change change,
                           bool restores)
{
    OWNED(close) int control = open(path, O_WRONLY | O_CLOEXEC);
    if (control < 0)
        return errno == EACCES ? error_new(ERROR_SYSTEM, "only root may write %s; use sudo", path)
                               : error_errno("cannot write %s", path);
    OWNED(error_free) struct error *first_refusal = NULL;
    vector_each(site, sites) {
        if (!debug_site_needs(site, change))
            continue;
        OWNED(free)
        char *command = restores ? command_with(sites, site, '=', site->flags)
                                 : debug_site_command(sites, site, change);
        if (!write_all(control, command, strlen(command)) && !first_refusal)
            first_refusal = error_errno("the kernel refuses '%s'", command);
    }
    return first_refusal ? TAKE(first_refusal) : confirm(path, sites, change, restores);
}

struct error *debug_sites_change(const char *path, const debug_sites *sites,
                                 enum debug_change change)
{
    return apply(path, sites, change, false);
}

struct error *debug_sites_restore(const char *path, const debug_sites *sites,
                                  enum debug_change change)
{
    return apply(path, sites, change, true);
}
