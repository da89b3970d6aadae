#include "klog/input/unescape.h"

#include "base/alloc.h"
#include "base/text.h"

enum { ESCAPE = 0x1b };

static const struct escape {
    const char *from, *to;
    bool needs_quoted_printable;
} escapes[] = {
    {"\xc2\xa0", " ", false},     /* no-break space */
    {"\xe2\x80\xaf", " ", false}, /* narrow no-break space */
    {"\xe2\x80\x8b", "", false},  /* zero-width space */
    {"\xef\xbb\xbf", "", false},  /* byte-order mark */
    {"#012", "\n", false},        /* rsyslog */
    {"#011", " ", false},
    {"#015", "", false},
    {"\\x0a", "\n", false}, /* /dev/kmsg */
    {"\\x09", " ", false},
    {"&gt;", ">", false},
    {"&lt;", "<", false},
    {"&amp;", "&", false},
    {"&quot;", "\"", false},
    {"&#39;", "'", false},
    {"&#x27;", "'", false},
    {"&nbsp;", " ", false},
    {"=3D", "=", false},
    {"=C2=A0", " ", false},
    {"=20", " ", true},
    {"=09", " ", true},
    {"=0D", "", true},
    {"=0A", "\n", true},
    {"=3E", ">", true},
};

/* The length of a terminal's control sequence, as it is or as `cat -v` and loggers spell it. */
static size_t control_length(const char *at)
{
    static const char *const spellings[] = {"\033[", "#033[", "\\x1b[", "^[["};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (*at == spellings[i][0] && text_starts(at, spellings[i])) {
            size_t length = strlen(spellings[i]);
            length += strspn(at + length, "0123456789;:?");
            return length + (at[length] >= '@' && at[length] <= '~');
        }
    if (*at != ESCAPE)
        return 0;
    return at[1] == '(' && at[2] ? 3 : 1;
}

static const struct escape *escape_at(const char *at, bool is_quoted_printable)
{
    for (const struct escape *escape = escapes; escape < escapes + ARRAY_SIZE(escapes); escape++)
        if (*at == escape->from[0] && text_starts(at, escape->from) &&
            (is_quoted_printable || !escape->needs_quoted_printable))
            return escape;
    return NULL;
}

static bool may_start_escape(unsigned char byte)
{
    return byte < ' ' || byte >= 0xc2 || byte == '#' || byte == '\\' || byte == '&' ||
           byte == '=' || byte == '^';
}

size_t unescape_line(char *line, size_t length, bool *is_quoted_printable)
{
    char *out = memchr(line, '\0', length) ?: line + length;
    for (const char *at = out; at < line + length; at++)
        if (*at)
            *out++ = *at;
    *out = '\0';
    bool ends_in_space = out - line >= 3 && text_equal(out - 3, "=20");
    *is_quoted_printable |= strstr(line, "=3D") != NULL;

    out = line;
    for (const char *at = line; *at;) {
        if (!may_start_escape((unsigned char)*at)) {
            *out++ = *at++;
            continue;
        }
        size_t control = control_length(at);
        const struct escape *escape =
            escape_at(at, *is_quoted_printable || (ends_in_space && text_equal(at, "=20")));
        if (control) {
            at += control;
        } else if (escape) {
            at += strlen(escape->from);
            out = mempcpy(out, escape->to, strlen(escape->to));
        } else if (*at == '^' && at[1] == 'M' && !at[2]) {
            at += 2;
        } else if ((unsigned char)*at >= ' ' || *at == '\n') {
            *out++ = *at++;
        } else if (*at++ == '\t') {
            *out++ = ' ';
        }
    }
    *out = '\0';
    return (size_t)(out - line);
}
