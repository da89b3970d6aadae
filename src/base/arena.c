#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Each mapped file has arenas, and most of them hold one short string. */
enum { FIRST_CHUNK = 256, MAX_CHUNK_SIZE = 32 << 10 };

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = roundup(MAX(size, 1), 8);
    if (size > arena->left) {
        size_t usual = arena->chunks ? MIN(4 * arena->chunks->size, MAX_CHUNK_SIZE) : FIRST_CHUNK;
        arena->left = MAX(size, usual);
        struct arena_chunk *chunk = xmalloc(sizeof(*chunk) + arena->left);
        *chunk = (struct arena_chunk){arena->chunks, arena->left};
        arena->chunks = chunk;
        arena->next = chunk->bytes;
    }
    void *allocation = arena->next;
    arena->next += size;
    arena->left -= size;
    return allocation;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *arena_string(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    char *copy = arena_string(arena, text);
    free(text);
    return copy;
}

void arena_cleanup(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->older;
        free(chunk);
    }
    *arena = (struct arena){0};
}
