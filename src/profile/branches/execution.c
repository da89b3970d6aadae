#include "profile/branches/execution.h"

DEFINE_ORDER(by_offset, struct execution_step, offset)

void execution_measure(struct execution *execution, const struct profile *profile,
                       const struct module *module)
{
    *execution = (struct execution){0};
    vector_each(block, &profile->flow.blocks) {
        struct location first = profile->frames.items[block->first],
                        last = profile->frames.items[block->last];
        if (first.module != module || last.offset < first.offset)
            continue;
        vector_push(&execution->steps, {first.offset, block->count});
        vector_push(&execution->steps, {last.offset + 1, -block->count});
        uint32_t *number = map_slot(&execution->taken_numbers, last.offset);
        *number = *number ?: (uint32_t)execution->taken.count + 1;
        *vector_at(&execution->taken, *number - 1) += block->count;
    }
    vector_sort(&execution->steps, by_offset);
    uint64_t running = 0;
    vector_each(step, &execution->steps)
        step->count = running += step->count;
    size_t kept = 0;
    for (size_t i = 0; i < execution->steps.count; i++)
        if (i + 1 == execution->steps.count ||
            execution->steps.items[i + 1].offset != execution->steps.items[i].offset)
            execution->steps.items[kept++] = execution->steps.items[i];
    execution->steps.count = kept;
}

uint64_t execution_count(const struct execution *execution, uint64_t offset)
{
    size_t rank = vector_rank(&execution->steps, offset, offset);
    return rank ? execution->steps.items[rank - 1].count : 0;
}

uint64_t execution_taken(const struct execution *execution, uint64_t offset)
{
    uint32_t number = map_get(&execution->taken_numbers, offset);
    return number ? execution->taken.items[number - 1] : 0;
}

void execution_cleanup(struct execution *execution)
{
    vector_free(&execution->steps);
    map_cleanup(&execution->taken_numbers);
    vector_free(&execution->taken);
}
