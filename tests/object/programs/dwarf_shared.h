/* Shared by two units, so that dwz has entries to move and linkers have copies to drop. */
#pragma once

struct samples {
    int values[16];
    int count;
};

extern volatile int sink;

int sum_samples(const struct samples *samples);

static inline __attribute__((always_inline)) int scale(int value)
{
    sink = value;
    return value * 3 + sink;
}

static inline __attribute__((always_inline)) int scale_twice(int value)
{
    int once = scale(value);
    return scale(once + sink);
}
