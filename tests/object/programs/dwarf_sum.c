#include "dwarf_shared.h"

int sum_samples(const struct samples *samples)
{
    int sum = 0;
    for (int i = 0; i < samples->count; i++)
        sum += samples->values[i] & 1 ? scale_twice(samples->values[i]) : scale(i);
    return sum;
}

int sum_alias(const struct samples *samples) __attribute__((alias("sum_samples")));
