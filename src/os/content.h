/*
 * Passes over bytes that may be larger than memory. If they are a mapped file, its pages are given
 * back on the way.
 */
#pragma once

#include "base/cursor.h"

/* The next part, from `offset` on. All but the last are whole words. */
struct bytes content_step(struct bytes content, size_t offset, bool is_mapped);
uint32_t content_crc32(struct bytes content, bool is_mapped);
bool file_has_content(int fd, struct bytes content, bool is_mapped);
