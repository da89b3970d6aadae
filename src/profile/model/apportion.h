/*
 * For formats that can only count samples, where periods differ: shares the number of samples out
 * by period. The counts add up to that number, and any run of them is off by less than one.
 */
#pragma once

#include "profile/model/profile.h"

/* Starts with only `whole` set. */
struct apportioner {
    struct weight whole, so_far;
};

static inline uint64_t apportion_next(struct apportioner *state, struct weight part)
{
    if (!state->whole.period)
        return part.samples;
    uint64_t before = state->so_far.samples;
    /* A damaged file's periods can overflow the whole. */
    state->so_far.period += MIN(part.period, state->whole.period - state->so_far.period);
    state->so_far.samples = (uint64_t)(((__uint128_t)state->so_far.period * state->whole.samples +
                                        state->whole.period / 2) /
                                       state->whole.period);
    return state->so_far.samples - before;
}
