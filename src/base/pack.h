/* Builds binary data in the host's byte order: the cursor's counterpart. */
#pragma once

#include "base/vector.h"

static inline void pack_bytes(byte_vector *out, const void *bytes, size_t size)
{
    vector_append(out, bytes, size);
}

static inline void pack_u16(byte_vector *out, uint16_t value)
{
    pack_bytes(out, &value, sizeof(value));
}

static inline void pack_u32(byte_vector *out, uint32_t value)
{
    pack_bytes(out, &value, sizeof(value));
}

static inline void pack_u64(byte_vector *out, uint64_t value)
{
    pack_bytes(out, &value, sizeof(value));
}

static inline void pack_zeros(byte_vector *out, size_t size)
{
    if (size)
        vector_at(out, out->count + size - 1);
}

/* The text, then at least one zero byte, up to a multiple of `alignment` bytes. */
static inline void pack_string(byte_vector *out, const char *text, size_t alignment)
{
    size_t length = strlen(text);
    pack_bytes(out, text, length);
    pack_zeros(out, alignment - length % alignment);
}

/* Without its zero byte. */
static inline void pack_text(byte_vector *out, const char *text)
{
    pack_bytes(out, text, strlen(text));
}
