/*
 * The bounded reader behind all binary parsing. A read past the end gives zero and marks the
 * cursor as failed, so a parser checks once, after a group of reads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Sonde runs on little-endian hosts");

/* Borrowed bytes. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *at, *end;
    bool big_endian;
    bool failed;
};

static inline struct cursor cursor_over(struct bytes bytes, bool big_endian)
{
    const uint8_t *data = bytes.data ? bytes.data : (const uint8_t *)"";
    return (struct cursor){data, data + (bytes.data ? bytes.size : 0), big_endian, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (__builtin_expect(size > cursor_left(cursor), 0)) {
        cursor_fail(cursor);
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

static inline const uint8_t *cursor_take_array(struct cursor *cursor, uint64_t count,
                                               size_t item_size)
{
    uint64_t size;
    return cursor_take(cursor, __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size)
{
    const uint8_t *data = cursor_take(cursor, size);
    return (struct bytes){data, data ? size : 0};
}

/* A cursor over the next `size` bytes, which this one steps over. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    struct cursor part = cursor_over(cursor_bytes(cursor, size), cursor->big_endian);
    part.failed = cursor->failed;
    return part;
}

static inline struct cursor cursor_from(struct bytes bytes, uint64_t offset, bool big_endian)
{
    struct cursor cursor = cursor_over(bytes, big_endian);
    cursor_take(&cursor, offset);
    return cursor;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    const uint8_t *data = cursor_take(cursor, size - 1 < 8 ? size : UINT64_MAX);
    if (!data)
        return 0;
    memcpy(&value, data, size);
    return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_uint(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_uint(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_uint(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_uint(cursor, 8);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (uint64_t shift = 0; cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7)
                                                            : value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

/* Two's complement in an unsigned word, so that hostile sums wrap instead of overflowing. */
static inline uint64_t cursor_sleb(struct cursor *cursor)
{
    return cursor_leb(cursor, true);
}

/* A zero-terminated string; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *text = (const char *)cursor->at;
    return cursor_take(cursor, strnlen(text, cursor_left(cursor)) + 1) ? text : "";
}
