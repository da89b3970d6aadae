/* Many small allocations that are freed together. Zero-initialised is empty. */
#pragma once

#include "base/alloc.h"

struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
};

/* Aligned for any scalar of up to 8 bytes, and not zeroed. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a zero byte. */
NEVER_NULL void *arena_copy(struct arena *arena, const void *bytes, size_t size);
NEVER_NULL char *arena_string(struct arena *arena, const char *text);
NEVER_NULL PRINTF_LIKE(2) char *arena_format(struct arena *arena, const char *format, ...);
void arena_cleanup(struct arena *arena);
