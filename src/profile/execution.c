#include "profile/execution.h"

#include "object/instruction.h"

/* Without names, a backward branch counts as a loop only over this much code. */
enum { LONGEST_UNNAMED_LOOP = 4096 };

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

/* Recursion also goes backwards within a function, by a call or a return. */
static bool is_jump(const struct flow_edge *edge, struct location from)
{
    if (edge->type != PERF_BR_UNKNOWN)
        return edge->type == PERF_BR_COND || edge->type == PERF_BR_UNCOND ||
               edge->type == PERF_BR_IND;
    uint64_t address;
    struct object *object = location_object(from, &address);
    OWNED(decoder_free) struct decoder *decoder = NULL;
    struct instruction instruction;
    if (!object ||
        !succeeded(decoder_open(object_file(object)->machine, SYNTAX_DEFAULT, &decoder)) ||
        !decoder_read(decoder, elf_file_bytes_at(object_file(object), address), address,
                      &instruction))
        return true;
    return instruction.flow == FLOW_JUMP || instruction.flow == FLOW_CONDITIONAL_JUMP;
}

static bool closes_loop(const struct profile *profile, const struct flow_edge *edge)
{
    struct location from = profile->frames.items[edge->from], to = profile->frames.items[edge->to];
    if (!edge->followed || from.module != to.module || from.module->kind == MODULE_UNKNOWN ||
        to.offset > from.offset)
        return false;
    struct place source = location_place(from), target = location_place(to);
    bool is_inside = source.is_named || target.is_named
                         ? source.start == target.start
                         : from.offset - to.offset < LONGEST_UNNAMED_LOOP;
    return is_inside && is_jump(edge, from);
}

static int most_iterations_first(const void *first, const void *second)
{
    const struct loop *a = first, *b = second;
    return COMPARE(b->iterations, a->iterations) ?: COMPARE(a->head, b->head);
}

void find_loops(const struct profile *profile, loops *found)
{
    OWNED(map) struct map numbers = {0};
    OWNED(vector) VECTOR(struct execution) executions = {0}; /* by module id */
    const struct location *frames = profile->frames.items;
    vector_each(edge, &profile->flow.edges) {
        if (!closes_loop(profile, edge))
            continue;
        uint32_t *number = map_slot(&numbers, edge->to);
        if (!*number) {
            struct execution *execution = vector_at(&executions, frames[edge->to].module->id);
            if (!execution->steps.count)
                execution_measure(execution, profile, frames[edge->to].module);
            uint64_t runs = execution_count(execution, frames[edge->to].offset);
            vector_push(found, {edge->to, edge->from, runs, runs});
            *number = (uint32_t)found->count;
        }
        /* A run of the head that no backward jump led to is an entry. */
        struct loop *loop = &found->items[*number - 1];
        loop->entries -= MIN(loop->entries, edge->followed);
        loop->latch =
            frames[edge->from].offset > frames[loop->latch].offset ? edge->from : loop->latch;
    }
    vector_each(execution, &executions)
        execution_cleanup(execution);
    vector_sort(found, most_iterations_first);
}
