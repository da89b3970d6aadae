#pragma once

#include "base/cursor.h"

/* perf.data holds 20 bytes of a build-id, so longer ones are compared by those. */
enum { BUILD_ID_MAX = 20 };

struct build_id {
    uint8_t size; /* 0: none */
    uint8_t bytes[BUILD_ID_MAX];
    uint64_t code_id; /* which of the files with this id was mapped; 0 if that is not known */
};

struct build_id_text {
    char hex[2 * BUILD_ID_MAX + 1];
};

struct build_id build_id_from(struct bytes bytes);
/* The GNU build-id among ELF notes. */
struct build_id build_id_from_notes(struct cursor notes);
/* False if either is missing. Code ids do not count, nor the zeroes that older perf pads with. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
struct build_id_text build_id_text(const struct build_id *id);
bool is_build_id_text(const char *text);
