/* Lists of numbers, such as CPUs. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct range {
    uint64_t first, last;
};

typedef VECTOR(struct range) ranges;

/* "1,3-5". */
struct error *ranges_parse(const char *list, ranges *out);
bool ranges_contain(const ranges *list, uint64_t value);
