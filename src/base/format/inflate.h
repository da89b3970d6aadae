/* Decompression into memory. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

enum packing { PACKED_ZLIB, PACKED_ZSTD };

bool is_within_inflation_limit(uint64_t packed_size, uint64_t size);
/* A buffer of `size` bytes to free. NULL past that limit, or if the data does not give them. */
void *inflate_exactly(enum packing packing, struct bytes packed, uint64_t size);

/* Whole files in the xz, zstd or gzip format. */
bool is_compressed_file(struct bytes file);
struct error *inflate_file(struct bytes file, byte_vector *content);
/* libarchive's reader for the same formats, not yet opened. */
struct archive *compressed_stream_new(void);
