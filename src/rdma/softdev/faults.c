#include "rdma/softdev/faults.h"

#include "base/map.h"

static uint64_t stir(uint64_t state, uint64_t word)
{
    return hash_word(hash_word(state + word + 1) ^ 0x5851f42d4c957f2dU);
}

static bool happens(uint64_t *state, double chance)
{
    *state = stir(*state, 0);
    return (double)(uint32_t)*state < chance * 0x1p32;
}

struct fate packet_fate(const struct roce_faults *faults, uint32_t stream, uint64_t position)
{
    uint64_t state = stir(stir(stir(0, faults->seed), stream), position);
    struct fate fate;
    fate.drop = happens(&state, faults->drop);
    fate.reorder = happens(&state, faults->reorder);
    fate.duplicate = happens(&state, faults->duplicate);
    fate.delay = happens(&state, faults->delay);
    return fate;
}
