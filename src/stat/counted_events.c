#include "stat/counted_events.h"

#include "base/text.h"
#include "record/events/event_open.h"

#include <errno.h>

static void choose_event(struct counted_event *event, const struct counted_event *leader, int tid,
                         int cpu)
{
    struct event_spec *spec = event->spec;
    if (spec->is_uncore && tid >= 0) {
        event->problem = xstrdup("it belongs to a whole socket, not to a task; use -a");
        return;
    }
    OWNED(free) char *given_name = xstrdup(spec->name);
    int failure;
    OWNED(error_free)
    struct error *error = event_spec_settle_beside(
        spec, &event->attr, leader ? &leader->attr : NULL, tid, cpu, &failure);
    event->is_forbidden = event_is_forbidden(failure) || failure == ENOSYS;
    if (error && !failure) /* its probe could not be made, and the message starts with its name */
        event->problem = xstrdup(error->message + strlen(spec->name) + strlen(": "));
    else if (error)
        event->problem = spec->why_refused ? xstrdup(spec->why_refused) : TAKE(error->message);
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
    size_t leader = 0;
    vector_each(spec, specs) {
        leader = spec->is_member ? leader : events->count;
        struct counted_event *event = vector_at(events, events->count);
        event->spec = spec;
        event->attr = (struct perf_event_attr){
            .size = PERF_ATTR_SIZE_VER7,
            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
            .disabled = 1,
        };
        choose_event(event, spec->is_member ? &events->items[leader] : NULL, tid,
                     tid < 0 ? cpu : -1);
    }
}

void counted_events_cleanup(counted_events *events)
{
    vector_each(event, events)
        free(event->problem);
    vector_free(events);
}
