#include "klog/dyndbg/query.h"

#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>

/* A format with fewer letters of its own, such as "%s: %d", could have printed almost any line. */
enum { LEAST_FIXED_LETTERS = 6 };

static const char *const field_names[] = {"module", "function", "file", "message",
                                          "module, function, file or message"};

/* GLOB, GLOB:LINE or GLOB:FIRST-LAST, against whole folders and names of the path. */
static bool matches_file(const struct debug_site *site, const char *text)
{
    char *end;
    const char *colon = strchrnul(text, ':');
    if (*colon) {
        unsigned long first = strtoul(colon + 1, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        if (*end || site->line < first || site->line > last)
            return false;
    }
    OWNED(free) char *glob = xstrndup(text, (size_t)(colon - text) - text_ends(text, "/"));
    for (const char *part = site->file; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (fnmatch(glob, part, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* Of a conversion such as %#08llx or %pI4 at the start of `format`; 0 if there is none. */
static size_t conversion_length(const char *format)
{
    if (format[0] != '%' || format[1] == '%')
        return 0;
    size_t length = 1 + strspn(format + 1, "-+ #0123456789.*hlLzt");
    if (format[length] == 'p')
        while (isalnum((unsigned char)format[length + 1]))
            length++;
    return format[length] ? length + 1 : 0;
}

static bool is_number_conversion(const char *format, size_t length)
{
    return !memchr(format, 'p', length) && strchr("diuxXo", format[length - 1]);
}

/* Numbers and their conversions become '#', so that "rkey 0x2a" is part of "bad rkey %#x". */
static char *without_numbers(const char *text)
{
    char *shape = xmalloc(strlen(text) + 1), *out = shape;
    for (const char *at = text; *at;) {
        size_t length = conversion_length(at);
        if (length && !is_number_conversion(at, length))
            length = 0;
        else if (isdigit((unsigned char)*at))
            length = strspn(at, "0123456789abcdefABCDEFx");
        if (!length)
            *out++ = *at++;
        else if (out == shape || out[-1] != '#')
            *out++ = '#';
        at += length;
    }
    *out = 0;
    return shape;
}

/* Whether the format could have printed the end of `line`, which has the log's own prefixes. */
static bool could_print(const char *format, const char *line)
{
    OWNED(vector) VECTOR(char) pattern = {0};
    size_t letters = 0;
    for (const char *at = format; *at;) {
        size_t length = conversion_length(at);
        const char *piece = isspace((unsigned char)*at)        ? "[[:space:]]*"
                            : !length                          ? NULL
                            : is_number_conversion(at, length) ? " *[-0-9a-fA-Fx]+"
                                                               : ".*";
        if (piece) {
            vector_append(&pattern, piece, strlen(piece));
            at += length ?: 1;
            continue;
        }
        /* Compiling is slow, and most formats have a word that the line lacks. */
        size_t word = 0;
        while (isalpha((unsigned char)at[word]))
            word++;
        if (word && !memmem(line, strlen(line), at, word))
            return false;
        if (strchr("\\^$.[|()*+?{", *at))
            vector_push(&pattern, '\\');
        vector_append(&pattern, at, word ?: 1);
        letters += word;
        at += word ?: text_starts(at, "%%") ? 2U : 1U;
    }
    vector_append(&pattern, "[[:space:]]*$", sizeof("[[:space:]]*$"));
    regex_t compiled;
    if (letters < LEAST_FIXED_LETTERS ||
        regcomp(&compiled, pattern.items, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, line, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static bool matches_message(const struct debug_site *site, const char *text)
{
    OWNED(free) char *format_shape = without_numbers(site->format);
    OWNED(free) char *text_shape = without_numbers(text);
    bool has_words = strchr(text, ' ');
    return strcasestr(site->format, text) || (has_words && strcasestr(format_shape, text_shape)) ||
           could_print(site->format, text);
}

static bool matches(const struct debug_site *site, enum site_field field, const char *text)
{
    if (field == SITE_MODULE) {
        OWNED(free) char *name = text_with_underscores(xstrndup(text, strcspn(text, ".")));
        bool is_name = !strchr(text, '.') || strstr(text, ".ko");
        return is_name && fnmatch(name, site->module, 0) == 0;
    }
    return field == SITE_FUNCTION ? fnmatch(text, site->function, 0) == 0
           : field == SITE_FILE   ? matches_file(site, text)
                                  : matches_message(site, text);
}

static bool matches_any(const debug_sites *sites, enum site_field field, const char *text)
{
    vector_each(site, sites)
        if (matches(site, field, text))
            return true;
    return false;
}

static bool is_about_mlx5_dump(const char *text)
{
    static const char *const phrases[] = {"dump error", "dump_cqe", "cqe_dump", "WC error",
                                          "mlx5_handle_error_cqe"};
    for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
        if (strcasestr(text, phrases[i]))
            return true;
    return false;
}

static struct error *no_match(const struct site_term *term)
{
    bool may_be_message = term->field >= SITE_MESSAGE;
    if (is_about_mlx5_dump(term->text))
        return error_new(
            ERROR_ABSENT,
            "'%s' is not a dynamic-debug site in this kernel: mlx5 prints its dump of an error CQE "
            "unconditionally. To hide the errors that you expect, read the log with `sonde explain "
            "--follow --expect REM_ACCESS_ERR`. To see the syndromes that are never dumped, such "
            "as flushes and retry errors, run `sonde dyndbg on --function mlx5_poll_one`",
            term->text);
    if (term->field == SITE_MODULE)
        return error_new(ERROR_ABSENT,
                         "no dynamic-debug site is in a module '%s'. If it is not loaded yet, "
                         "`modprobe MODULE dyndbg=+p` loads it with its messages on",
                         term->text);
    return error_new(ERROR_ABSENT,
                     "no dynamic-debug site in this kernel has the %s '%s'. Only loaded modules "
                     "have sites%s",
                     field_names[term->field], term->text,
                     may_be_message ? ". A message that is printed unconditionally cannot be "
                                      "switched; `dmesg --console-level` keeps it off the console"
                                    : "");
}

static struct error *settle_field(const debug_sites *sites, struct site_term *term)
{
    if (!*term->text)
        return error_new(ERROR_USAGE, "an empty word would choose every site; '*' says so");
    for (enum site_field field = 0; field < SITE_ANY_FIELD; field++)
        if ((term->field == field || term->field == SITE_ANY_FIELD) &&
            matches_any(sites, field, term->text)) {
            term->field = field;
            return NULL;
        }
    return no_match(term);
}

struct error *debug_sites_choose(debug_sites *sites, site_terms *terms)
{
    unsigned wanted_fields = 0;
    vector_each(term, terms) {
        TRY(settle_field(sites, term));
        wanted_fields |= 1U << term->field;
    }
    bool has_chosen = false;
    vector_each(site, sites) {
        unsigned matched_fields = 0;
        vector_each(term, terms)
            matched_fields |= (unsigned)matches(site, term->field, term->text) << term->field;
        site->is_chosen = matched_fields == wanted_fields;
        has_chosen |= site->is_chosen;
    }
    return has_chosen ? NULL
                      : error_new(ERROR_ABSENT, "each of these matches some dynamic-debug site, "
                                                "but none matches them all");
}
