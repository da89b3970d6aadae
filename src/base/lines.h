/* Walks the lines of a text table as people save and paste it. */
#pragma once

#include "base/cursor.h"
#include "base/limits.h"

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

struct line {
    struct cursor text; /* without indentation, mail quoting, and space or CR at the end */
    bool is_terminated;
    bool is_too_long; /* `text` has then failed */
};

static inline bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static inline bool line_next(struct cursor *file, struct line *line)
{
    if (!cursor_left(file))
        return false;
    const uint8_t *at = file->at, *newline = memchr(at, '\n', cursor_left(file)),
                  *end = newline ?: file->end;
    file->at = newline ? newline + 1 : end;
    if (end - at >= 3 && at[0] == 0xef && at[1] == 0xbb && at[2] == 0xbf)
        at += 3;
    while (at < end && (is_blank(*at) || *at == '>'))
        at++;
    while (at < end && is_blank(end[-1]))
        end--;
    *line = (struct line){
        {.at = at, .end = end}, newline != NULL, (size_t)(end - at) > MAX_LINE_LENGTH};
    if (line->is_too_long)
        cursor_fail(&line->text);
    return true;
}

static inline void line_skip_blanks(struct cursor *text)
{
    while (text->at < text->end && is_blank(*text->at))
        text->at++;
}

/* Goes up to the next byte that is a space or below, eight at a time. */
static inline void line_skip_graphic(struct cursor *text)
{
    for (uint64_t bytes; cursor_left(text) >= sizeof(bytes); text->at += sizeof(bytes)) {
        memcpy(&bytes, text->at, sizeof(bytes));
        uint64_t found = (bytes - EACH_BYTE(' ' + 1)) & ~bytes & EACH_BYTE(0x80);
        if (found) {
            text->at += __builtin_ctzll(found) / 8;
            return;
        }
    }
    while (text->at<text->end && * text->at> ' ')
        text->at++;
}

/* The next word, and the blanks after it. */
static inline struct bytes line_word(struct cursor *text)
{
    const uint8_t *start = text->at;
    line_skip_graphic(text);
    while (text->at < text->end && !is_blank(*text->at))
        text->at++;
    struct bytes word = {start, (size_t)(text->at - start)};
    line_skip_blanks(text);
    return word;
}

/* Takes eight hex digits at once, if there are so many. Kernels list 100,000 addresses. */
static inline bool line_take_8_digits(struct cursor *text, uint64_t *value)
{
    struct cursor ahead = {text->at, text->end, .big_endian = true};
    uint64_t bytes = cursor_u64(&ahead), lower = bytes | EACH_BYTE(0x20), high = EACH_BYTE(0x80);
    uint64_t digits = (bytes + EACH_BYTE(0x80 - '0')) & ~(bytes + EACH_BYTE(0x7f - '9')) & high;
    uint64_t letters = (lower + EACH_BYTE(0x80 - 'a')) & ~(lower + EACH_BYTE(0x7f - 'f')) & high;
    if ((bytes & high) || (digits | letters) != high)
        return false;
    uint64_t packed = (bytes & EACH_BYTE(0x0f)) + (letters >> 7) * 9;
    packed = (packed | packed >> 4) & 0x00ff00ff00ff00ff;
    packed = (packed | packed >> 8) & 0x0000ffff0000ffff;
    *value = *value << 32 | (uint32_t)(packed | packed >> 16);
    text->at = ahead.at;
    return true;
}

/* A word that is a hex number, with or without 0x. Any other fails the cursor. */
static inline uint64_t line_hex(struct cursor *text)
{
    if (cursor_left(text) > 2 && text->at[0] == '0' && text->at[1] == 'x')
        text->at += 2;
    const uint8_t *start = text->at;
    uint64_t value = 0;
    while (line_take_8_digits(text, &value))
        continue;
    for (; text->at < text->end; text->at++) {
        unsigned digit = *text->at - (unsigned)'0', letter = (*text->at | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            break;
        value = value << 4 | (digit > 9 ? letter + 10 : digit);
    }
    if (text->at == start || text->at - start > 16 ||
        (text->at < text->end && !is_blank(*text->at)))
        cursor_fail(text);
    line_skip_blanks(text);
    return value;
}
