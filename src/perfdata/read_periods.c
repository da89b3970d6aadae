#include "perfdata/read_periods.h"

/*
 * Since Linux 6.12 each thread that inherits an event reports its own total, under the id that they
 * all share. On a whole CPU nothing is inherited, whatever the attr says.
 */
static bool is_per_thread(const struct header *header, const struct sample_record *sample,
                          uint64_t id)
{
    return sample->event->attr.inherit && !map_get(&header->cpu_wide_ids, id);
}

static uint32_t thread_number(struct read_periods *state, int32_t tid)
{
    uint32_t *number = map_slot(&state->thread_numbers, (uint32_t)tid);
    return *number = *number ?: ++state->threads;
}

static uint64_t *total_of(struct read_periods *state, uint64_t id, uint32_t thread)
{
    uint32_t *id_number = map_slot(&state->id_numbers, id);
    *id_number = *id_number ?: (uint32_t)state->id_numbers.count;
    uint32_t *number = map_slot(&state->total_numbers, pair_key(*id_number, thread));
    *number = *number ?: (uint32_t)state->totals.count + 1;
    return vector_at(&state->totals, *number - 1);
}

void read_periods_take(struct read_periods *state, const struct header *header,
                       const struct sample_record *sample, u64_vector *periods)
{
    for (size_t i = 0, count = sample_value_count(sample); i < count; i++) {
        struct read_value read = sample_value(sample, i);
        uint64_t *total = total_of(
            state, read.id,
            is_per_thread(header, sample, read.id) ? thread_number(state, sample->tid) : 0);
        /* A smaller total is of a counter that was reset, or of a thread whose birth was lost. */
        vector_push(periods, read.value >= *total ? read.value - *total : read.value);
        *total = read.value;
    }
}

void read_periods_apply(struct read_periods *state, const struct record *record)
{
    struct task_record task;
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task) &&
        map_get(&state->thread_numbers, (uint32_t)task.tid))
        *map_slot(&state->thread_numbers, (uint32_t)task.tid) = ++state->threads;
}

void read_periods_cleanup(struct read_periods *state)
{
    map_cleanup(&state->id_numbers);
    map_cleanup(&state->thread_numbers);
    map_cleanup(&state->total_numbers);
    vector_free(&state->totals);
}
