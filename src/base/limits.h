/* Limits on input that several folders share. docs/reference/limits.md gives their reasons. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define MAX_LINE_LENGTH MIB
#define MAX_SOURCE_SIZE (64 * MIB)
#define MAX_JSON_SIZE (256 * MIB)

/* How far compressed data may expand. Small files are let off: their ratio can be anything. */
struct expansion {
    uint64_t allowance, ratio, ceiling;
};

static inline uint64_t expansion_limit(struct expansion rule, uint64_t packed_size)
{
    return MIN(rule.ceiling, rule.allowance + rule.ratio * packed_size);
}
