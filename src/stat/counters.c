#include "stat/counters.h"

#include "base/text.h"
#include "record/events/event_open.h"

#include <errno.h>
#include <sys/ioctl.h>

static char *absence_reason(const struct counted_event *event)
{
    OWNED(close)
    int cycles = event_open(
        &(struct perf_event_attr){.size = PERF_ATTR_SIZE_VER7, .disabled = 1, .exclude_kernel = 1},
        0, -1, -1);
    uint32_t type = event->attr.type;
    bool needs_pmu =
        type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
    return xstrdup(needs_pmu && cycles < 0 ? "this machine has no PMU, as is usual in a virtual one"
                                           : "this machine has no such event");
}

static void choose_event(struct counted_event *event, int tid, int cpu)
{
    struct event_spec *spec = event->spec;
    if (spec->is_uncore && tid >= 0) {
        event->problem = xstrdup("it belongs to a whole socket, not to a task; use -a");
        return;
    }
    OWNED(free) char *given_name = xstrdup(spec->name);
    int failure;
    OWNED(error_free)
    struct error *error = event_spec_settle(spec, &event->attr, tid, cpu, &failure);
    event->is_forbidden = event_is_forbidden(failure) || failure == ENOSYS;
    if (error && !failure) /* its probe could not be made, and the message starts with its name */
        event->problem = xstrdup(error->message + strlen(spec->name) + strlen(": "));
    else if (error)
        event->problem = event_is_absent(failure) ? absence_reason(event) : TAKE(error->message);
    else if (event->attr.exclude_kernel && event_spec_is_of_kernel(spec))
        event->problem =
            spec->lost_kernel
                ? xformat("it happens in the kernel, which kernel.perf_event_paranoid=%ld hides "
                          "from this user; run `sudo sysctl kernel.perf_event_paranoid=1`",
                          paranoid_level())
                : xstrdup("it happens in the kernel, which :u leaves out");
    /* A clock counts time in the kernel whatever its attr says. */
    if (event->problem || attr_is_clock(&event->attr))
        replace_string(&spec->name, TAKE(given_name));
}

void counted_events_choose(counted_events *events, event_specs *specs, int tid, int cpu)
{
    vector_each(spec, specs) {
        struct counted_event *event = vector_at(events, events->count);
        event->spec = spec;
        event->attr = (struct perf_event_attr){
            .size = PERF_ATTR_SIZE_VER7,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .disabled = 1,
        };
        choose_event(event, tid, tid < 0 ? cpu : -1);
    }
}

void counted_events_cleanup(counted_events *events)
{
    vector_each(event, events)
        free(event->problem);
    vector_free(events);
}

/* Leaders start disabled: a member that joins a running group would wait for its next turn. */
static int open_counter(const struct counted_event *event, const struct target *target, int cpu,
                        enum counter_start start, int leader)
{
    struct perf_event_attr attr = event->attr;
    attr.inherit = target->inherits;
    attr.disabled = leader < 0;
    attr.enable_on_exec = leader < 0 && start == START_AT_EXEC;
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

struct error *counter_set_open(struct counter_set *set, counted_events *events,
                               const struct target *target, int cpu, enum counter_start start)
{
    *set = (struct counter_set){.tid = target->tid, .cpu = cpu, .is_inherited = target->inherits};
    int leader = -1;
    vector_each(event, events) {
        vector_push(&set->counters, {.fd = -1});
        struct counter *counter = vector_last(&set->counters);
        leader = event->spec->is_member ? leader : -1;
        if (event->problem || !event_spec_runs_on(event->spec, cpu))
            continue;
        counter->fd = open_counter(event, target, cpu, start, leader);
        if (counter->fd < 0 && leader >= 0 && event->spec->is_weak)
            counter->fd = open_counter(event, target, cpu, start, leader = -1);
        if (counter->fd < 0 && errno == ESRCH) {
            counter_set_cleanup(set);
            return NULL;
        }
        if (counter->fd < 0) {
            TRY(note_refusal(event, target, leader >= 0, errno));
            continue;
        }
        counter->is_leader = leader < 0;
        leader = counter->is_leader ? counter->fd : leader;
        TRY(event_spec_set_filter(event->spec, counter->fd));
    }
    set->is_paused = set->is_inherited && start == START_WHEN_SWITCHED;
    if (start == START_NOW || set->is_paused)
        switch_in_kernel(set, true);
    return NULL;
}

/* A pinned event that lost its counter reads as empty. */
static struct reading read_less(const struct counter *counter, struct reading less)
{
    struct reading now;
    if (read(counter->fd, &now, sizeof(now)) != sizeof(now))
        return (struct reading){.enabled = 1};
    return (struct reading){now.value - less.value, now.enabled - less.enabled,
                            now.running - less.running};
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
        if (counter->fd >= 0 && is_on)
            counter->skipped = read_less(counter, counter->held);
        else if (counter->fd >= 0)
            counter->held = read_less(counter, counter->skipped);
    }
}

void counter_set_read(const struct counter_set *set, readings *sums)
{
    vector_each(counter, &set->counters) {
        if (counter->fd < 0)
            continue;
        struct reading now = set->is_paused ? counter->held : read_less(counter, counter->skipped),
                       *sum = vector_at(sums, (size_t)(counter - set->counters.items));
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
}

void counter_sets_cleanup(counter_sets *sets)
{
    vector_each(set, sets)
        counter_set_cleanup(set);
    vector_free(sets);
}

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
    }
}

/*
 * A task's event on a hybrid CPU rests while the task is on the other kind of core. That is no
 * multiplexing, so only time in which none of its twins ran is made up for.
 */
static uint64_t time_with_a_counter(const counted_events *events, const readings *list,
                                    size_t index)
{
    const struct event_spec *own = events->items[index].spec;
    uint64_t running = list->items[index].running;
    bool has_twin = false;
    for (size_t i = 0; i < events->count; i++) {
        const struct counted_event *other = &events->items[i];
        if (other->spec->word == own->word && other->spec->core_pmu != own->core_pmu &&
            !other->problem) {
            running += list->items[i].running;
            has_twin = true;
        }
    }
    return has_twin ? running : list->items[index].enabled;
}

struct estimate readings_estimate(const counted_events *events, const readings *list, size_t index,
                                  bool are_of_tasks)
{
    const struct event_spec *spec = events->items[index].spec;
    struct reading reading = list->items[index];
    if (spec->core_pmu && are_of_tasks)
        reading.running = time_with_a_counter(events, list, index);
    double value = (double)reading.value * spec->scale;
    if (reading.running && reading.running < reading.enabled)
        value *= (double)reading.enabled / (double)reading.running;
    return (struct estimate){value, reading.enabled, MIN(reading.running, reading.enabled)};
}
