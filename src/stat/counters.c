#include "stat/counters.h"

#include "record/events/event_open.h"

#include <errno.h>
#include <sys/ioctl.h>

/* Leaders start disabled: a member that joins a running group would wait for its next turn. */
static int open_counter(struct perf_event_attr attr, const struct target *target, int cpu,
                        enum counter_start start, int leader)
{
    attr.inherit = target->inherits;
    attr.disabled = leader < 0;
    /* It does nothing to a CPU's event, but without it Arm's driver finds no room for the leader.
     */
    attr.enable_on_exec = leader < 0 && (start == START_AT_EXEC || target->tid < 0);
    return event_open_on(&attr, target->tid, target->cgroup_fd, cpu, leader);
}

static struct error *note_refusal(struct counted_event *event, const struct target *target,
                                  bool has_leader, int failure)
{
    if (failure == EMFILE || failure == ENFILE || event_is_forbidden(failure))
        return event_refusal_on(event->spec->name, &event->attr, target->tid, failure);
    event->problem = has_leader && (failure == EINVAL || failure == ENOSPC)
                         ? xstrdup("it does not fit in its group; split the group, or add :W to it")
                         : xformat("the kernel refuses it%s: %s",
                                   target->cgroup_fd < 0 ? "" : " for a cgroup", strerror(failure));
    return NULL;
}

static void switch_in_kernel(const struct counter_set *set, bool is_on)
{
    vector_each(counter, &set->counters)
        if (counter->is_leader)
            ioctl(counter->fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct set_opening {
    struct counter_set *set;
    counted_events *events;
    const struct target *target;
    enum counter_start start;
    bool has_gone;
};

static struct error *open_group(struct set_opening *opening, size_t first, size_t end, int cpu,
                                bool is_later_part)
{
    const struct target *target = opening->target;
    int leader = -1;
    for (size_t i = first; i < end && !opening->has_gone; i++) {
        struct counted_event *event = &opening->events->items[i];
        if (event->problem || !event_spec_runs_on(event->spec, cpu))
            continue;
        int fd = open_counter(event->attr, target, cpu, opening->start, leader);
        if (fd < 0 && leader >= 0 && event->spec->is_weak)
            fd = open_counter(event->attr, target, cpu, opening->start, leader = -1);
        opening->has_gone = fd < 0 && errno == ESRCH;
        if (fd < 0 && !opening->has_gone)
            TRY(note_refusal(event, target, leader >= 0, errno));
        if (fd < 0)
            continue;
        vector_push(&opening->set->counters,
                    {fd, i, .is_leader = leader < 0, .is_later_part = is_later_part});
        leader = leader < 0 ? fd : leader;
        TRY(event_spec_finish_opening(event->spec, fd));
    }
    return NULL;
}

/* Without extended types, a task's generic event would stay with the first kind of core. */
static struct error *open_group_in_parts(struct set_opening *opening, size_t first, size_t end)
{
    const u32_vector *cpus = NULL;
    for (size_t i = first; i < end && opening->set->cpu < 0; i++)
        if (opening->events->items[i].spec->is_bound_by_cpu)
            cpus = &opening->events->items[i].spec->cpus;
    if (!cpus)
        return open_group(opening, first, end, opening->set->cpu, false);
    vector_each(cpu, cpus)
        TRY(open_group(opening, first, end, (int)*cpu, cpu != cpus->items));
    return NULL;
}

/* A software event on one CPU is never multiplexed, so it runs exactly while the task is there. */
static struct error *watch_cores(struct set_opening *opening, const struct event_spec *spec)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_DUMMY,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    bool is_later_part = false;
    vector_each(cpu, &spec->cpus) {
        int fd = open_counter(attr, opening->target, (int)*cpu, opening->start, -1);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE))
            return event_refusal(spec->name, &attr, errno);
        if (fd < 0)
            continue; /* the CPU is offline, or the task has gone */
        vector_push(&opening->set->counters, {fd, .watches = spec->core_pmu, .is_leader = true,
                                              .is_later_part = is_later_part});
        is_later_part = true;
    }
    return NULL;
}

struct error *counter_set_open(struct counter_set *set, counted_events *events,
                               const struct target *target, int cpu, enum counter_start start)
{
    *set =
        (struct counter_set){target->tid, cpu, .is_inherited = target->inherits, .events = events};
    struct set_opening opening = {set, events, target, .start = start};
    for (size_t first = 0, end = 1; first < events->count; first = end++) {
        while (end < events->count && events->items[end].spec->is_member)
            end++;
        TRY(open_group_in_parts(&opening, first, end));
    }
    OWNED(vector) u32_vector kinds = {0};
    vector_each(event, events)
        if (cpu < 0 && !event->problem && event->spec->core_pmu &&
            !vector_has(&kinds, event->spec->core_pmu)) {
            vector_push(&kinds, event->spec->core_pmu);
            TRY(watch_cores(&opening, event->spec));
        }
    if (opening.has_gone) {
        counter_set_cleanup(set);
        return NULL;
    }
    set->is_paused = set->is_inherited && start == START_WHEN_SWITCHED;
    if (start == START_NOW || set->is_paused)
        switch_in_kernel(set, true);
    return NULL;
}

/* A pinned event that lost its counter reads as empty. */
static struct reading read_less(const struct counter *counter, struct reading less)
{
    uint64_t now[3];
    if (read(counter->fd, now, sizeof(now)) != sizeof(now))
        return (struct reading){.enabled = 1};
    return (struct reading){now[0] - less.value, now[1] - less.enabled,
                            .running = now[2] - less.running};
}

void counter_set_switch(struct counter_set *set, bool is_on)
{
    if (!set->is_inherited) {
        switch_in_kernel(set, is_on);
        return;
    }
    if (is_on != set->is_paused)
        return;
    set->is_paused = !is_on;
    vector_each(counter, &set->counters) {
        if (is_on)
            counter->skipped = read_less(counter, counter->held);
        else
            counter->held = read_less(counter, counter->skipped);
    }
}

void counter_set_read(const struct counter_set *set, readings *sums)
{
    vector_each(counter, &set->counters) {
        struct reading now = set->is_paused ? counter->held : read_less(counter, counter->skipped);
        now.enabled = counter->is_later_part ? 0 : now.enabled;
        for (size_t i = 0; counter->watches && i < set->events->count; i++)
            if (set->events->items[i].spec->core_pmu == counter->watches) {
                vector_at(sums, i)->watched += now.enabled;
                sums->items[i].on_its_cores += now.running;
            }
        if (counter->watches)
            continue;
        struct reading *sum = vector_at(sums, counter->event);
        sum->value += now.value;
        sum->enabled += now.enabled;
        sum->running += now.running;
    }
}

uint64_t counter_set_task_time(const struct counter_set *set)
{
    uint64_t time = 0;
    vector_each(counter, &set->counters) {
        struct reading now =
            counter->is_leader ? read_less(counter, (struct reading){0}) : (struct reading){0};
        time = now.running ? MAX(time, now.enabled) : time;
    }
    return time;
}

void counter_set_cleanup(struct counter_set *set)
{
    vector_each(counter, &set->counters)
        close_cleanup(&counter->fd);
    vector_free(&set->counters);
    set->events = NULL;
}

void counter_sets_cleanup(counter_sets *sets)
{
    vector_each(set, sets)
        counter_set_cleanup(set);
    vector_free(sets);
}
