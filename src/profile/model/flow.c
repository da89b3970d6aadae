#include "profile/model/flow.h"

struct flow_edge *flow_edge(struct flow *flow, uint32_t from, uint32_t to)
{
    uint32_t *number = map_slot(&flow->edge_numbers, pair_key(from, to));
    if (!*number) {
        vector_push(&flow->edges, {.from = from, .to = to});
        *number = (uint32_t)flow->edges.count;
    }
    return &flow->edges.items[*number - 1];
}

struct flow_block *flow_block(struct flow *flow, uint32_t first, uint32_t last)
{
    uint32_t *number = map_slot(&flow->block_numbers, pair_key(first, last));
    if (!*number) {
        vector_push(&flow->blocks, {.first = first, .last = last});
        *number = (uint32_t)flow->blocks.count;
    }
    return &flow->blocks.items[*number - 1];
}

void flow_cleanup(struct flow *flow)
{
    vector_free(&flow->edges);
    vector_free(&flow->blocks);
    map_cleanup(&flow->edge_numbers);
    map_cleanup(&flow->block_numbers);
}
