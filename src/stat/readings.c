#include "stat/readings.h"

#include <math.h>

void readings_reset(readings *list, size_t count)
{
    list->count = 0;
    if (count)
        vector_at(list, count - 1);
}

void readings_add_change(readings *sums, const readings *earlier, const readings *later)
{
    for (size_t i = 0; i < later->count; i++) {
        struct reading from = i < earlier->count ? earlier->items[i] : (struct reading){0};
        struct reading to = later->items[i], *sum = vector_at(sums, i);
        if (to.running < from.running) { /* it was pinned, and has lost its counter */
            sum->enabled++;
            continue;
        }
        sum->value += to.value - from.value;
        sum->enabled += to.enabled - from.enabled;
        sum->running += to.running - from.running;
        sum->watched += to.watched - from.watched;
        sum->on_its_cores += to.on_its_cores - from.on_its_cores;
    }
}

/*
 * A task's event on a hybrid CPU rests while the task is on another kind of core. That is no
 * multiplexing, so a count is scaled up only to the time on its own kind.
 */
static uint64_t time_on_its_cores(const counted_events *events, const readings *list, size_t index)
{
    /* Two events are never switched and read at quite the same instant. */
    const double slack = 1.005;
    const struct reading *own = &list->items[index];
    uint64_t time = own->enabled;
    if (own->watched)
        time = MIN(time,
                   (uint64_t)ceil((double)time * (double)own->on_its_cores / (double)own->watched));
    for (size_t i = 0; i < list->count; i++) {
        uint32_t kind = events->items[i].spec->core_pmu;
        if (kind && kind != events->items[index].spec->core_pmu &&
            list->items[i].running <= own->enabled)
            time = MIN(time, own->enabled - list->items[i].running);
    }
    return (double)time > slack * (double)own->running ? time : MIN(own->running, own->enabled);
}

struct estimate readings_estimate(const counted_events *events, const readings *list, size_t index,
                                  bool are_of_tasks)
{
    const struct event_spec *spec = events->items[index].spec;
    struct reading reading = list->items[index];
    uint64_t possible =
        spec->core_pmu && are_of_tasks ? time_on_its_cores(events, list, index) : reading.enabled;
    double value = (double)reading.value * spec->scale;
    if (reading.running && reading.running < possible)
        value *= (double)possible / (double)reading.running;
    return (struct estimate){value, reading.enabled, MIN(reading.running, reading.enabled),
                             possible};
}
