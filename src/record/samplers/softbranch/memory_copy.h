/*
 * A private copy of another process's memory, read a page at a time on first use. Writes stay in
 * the copy. It remembers what was read, to tell later whether anyone has changed that.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"

#include <stdbool.h>

/* Zero-initialised, then reset. */
struct memory_copy {
    int tid, page_map;
    uint32_t mark; /* the user's, never falling: it is noted with each first use of a word */
    VECTOR(struct copied_page *) pages;
    size_t pages_in_use;
    struct map page_numbers;
};

#define NOTHING_CHANGED UINT32_MAX

void memory_copy_reset(struct memory_copy *copy, int tid);
/* These two fail where the process would take a page fault, or the copy could be wrong. */
bool memory_copy_read(struct memory_copy *copy, uint64_t address, void *bytes, size_t size);
bool memory_copy_write(struct memory_copy *copy, uint64_t address, const void *bytes, size_t size);
/* How many bytes there were. They do not count as used. */
size_t memory_copy_peek(struct memory_copy *copy, uint64_t address, void *bytes, size_t size);
/* Reads the process again, and gives the lowest mark of a used word that now differs. */
uint32_t memory_copy_first_change(const struct memory_copy *copy);
void memory_copy_cleanup(struct memory_copy *copy);
