#include "base/text.h"

#include "base/lines.h"
#include "base/pack.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <wchar.h>
#include <wctype.h>

enum { LAST_CODE_POINT = 0x10ffff };

/* The length of the character at `text`, or 0 if there is no valid one. */
static size_t decode(const char *text, wchar_t *character)
{
    *character = (unsigned char)*text;
    if (*character < 0x80)
        return 1;
    mbstate_t state = {0};
    size_t length = mbrtowc(character, text, strnlen(text, 4), &state);
    return length <= 4 && *character <= LAST_CODE_POINT ? length : 0;
}

/* Those that change the direction of text can make one name look like another. */
static bool is_control(wchar_t character)
{
    return iswcntrl((wint_t)character) || character == 0x61c || character == 0x200e ||
           character == 0x200f || (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the printable ASCII that starts the text, which is nearly always all of it. */
static size_t plain_length(const char *text)
{
    size_t size = strlen(text), at = 0;
    for (uint64_t bytes; size - at >= sizeof(bytes); at += sizeof(bytes)) {
        memcpy(&bytes, text + at, sizeof(bytes));
        if (((bytes - EACH_BYTE(' ')) | (bytes + EACH_BYTE(1)) | bytes) & EACH_BYTE(0x80))
            break;
    }
    while (text[at] >= ' ' && text[at] <= '~')
        at++;
    return at;
}

static char *escape(const char *text, bool escape_controls)
{
    byte_vector out = {0};
    const char *clean = text;
    text += plain_length(text);
    while (*text) {
        wchar_t character = (unsigned char)*text;
        bool plain = character >= ' ' && character <= '~';
        size_t length = plain ? 1 : decode(text, &character);
        if (plain || (length && !(escape_controls && is_control(character)))) {
            text += length;
            continue;
        }
        char code[5];
        snprintf(code, sizeof(code), "\\x%02x", (unsigned char)*text);
        pack_bytes(&out, clean, (size_t)(text - clean));
        pack_bytes(&out, code, 4);
        clean = ++text;
    }
    pack_bytes(&out, clean, (size_t)(text - clean) + 1);
    return (char *)out.items;
}

char *text_printable(const char *text)
{
    return escape(text, true);
}

void text_print(FILE *out, const char *text)
{
    char *printable = text_printable(text);
    fputs(printable, out);
    free(printable);
}

void text_line(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    text_print(out, text);
    fputc('\n', out);
    free(text);
}

char *text_valid(const char *text)
{
    return escape(text, false);
}

/* Steps over one character and returns its width. */
static size_t advance(const char **text)
{
    wchar_t character;
    size_t length = decode(*text, &character);
    *text += MAX(length, 1);
    int width = wcwidth(character);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_columns(const char *printable)
{
    size_t columns = plain_length(printable);
    for (printable += columns; *printable;)
        columns += advance(&printable);
    return columns;
}

char *text_shortened(const char *printable, size_t columns)
{
    size_t left = text_columns(printable);
    if (left <= columns || columns < 8)
        return xstrdup(printable);
    size_t head_columns = (columns - 3) / 2, used = 0;
    const char *head_end = printable;
    while (used + 1 < head_columns)
        used += advance(&head_end);
    const char *tail = head_end;
    for (left -= used; used + 3 + left > columns;)
        left -= advance(&tail);
    return xformat("%.*s...%s", (int)(head_end - printable), printable, tail);
}

void text_split(const char *list, const char *separators, string_vector *parts)
{
    while (*(list += strspn(list, separators))) {
        size_t length = strcspn(list, separators);
        vector_push(parts, xstrndup(list, length));
        list += length;
    }
}

char *text_join(const string_vector *parts, const char *separator)
{
    byte_vector out = {0};
    for (size_t i = 0; i < parts->count; i++) {
        if (i)
            pack_bytes(&out, separator, strlen(separator));
        pack_bytes(&out, parts->items[i], strlen(parts->items[i]));
    }
    vector_push(&out, '\0');
    return (char *)out.items;
}

static const char *leading_u64(const char *text, uint64_t *value)
{
    char *rest;
    errno = 0;
    *value = strtoull(text, &rest, text_starts(text, "0x") ? 16 : 10);
    return isdigit((unsigned char)*text) && !errno ? rest : NULL;
}

bool text_to_u64(const char *text, uint64_t *value)
{
    const char *rest = leading_u64(text, value);
    return rest && !*rest;
}

bool text_to_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "BKMG";
    const char *rest = leading_u64(text, bytes);
    if (!rest || !*rest)
        return rest != NULL;
    const char *unit = strchr(units, toupper((unsigned char)*rest));
    return unit && !rest[1] && !__builtin_mul_overflow(*bytes, 1ULL << 10 * (unit - units), bytes);
}

bool text_to_double(const char *text, double *value)
{
    char *rest;
    *value = strtod(text, &rest);
    return rest != text && !*rest && isfinite(*value);
}

static struct short_text scaled(double value, const char *const units[static 4])
{
    size_t unit = 0;
    for (; unit < 3 && fabs(value) >= 999.5; unit++)
        value /= 1000;
    struct short_text out;
    int decimals = unit == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, units[unit]);
    return out;
}

struct short_text text_of_size(uint64_t bytes)
{
    return scaled((double)bytes, (const char *const[]){"B", "kB", "MB", "GB"});
}

struct short_text text_of_duration(double nanoseconds)
{
    return scaled(nanoseconds, (const char *const[]){"ns", "us", "ms", "s"});
}

struct short_text text_of_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    struct short_text out = {{0}};
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}
