#include "record/samplers/perf/event_fallback.h"

#include "base/notes.h"
#include "record/events/event_open.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>

/* No clock can stand for the cycles of guests alone. */
static bool is_replaceable(const struct event_spec *spec)
{
    return attr_is_cycles(&spec->attr) && !spec->attr.exclude_host;
}

static void make_clock(struct event_spec *spec)
{
    const struct perf_event_attr *attr = &spec->attr;
    spec->attr.type = PERF_TYPE_SOFTWARE;
    spec->attr.config = PERF_COUNT_SW_CPU_CLOCK;
    spec->attr.precise_ip = spec->wants_most_precise = spec->is_of_core_pmu = false;
    replace_string(&spec->name, xstrdup("cpu-clock"));
    spec->bare_length = 0;
    event_spec_name_modifiers(spec, attr->exclude_user == attr->exclude_kernel ? ""
                                    : attr->exclude_user                       ? "k"
                                                                               : "u");
}

static bool has_earlier_twin(const event_specs *specs, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (specs->items[i].word == specs->items[index].word &&
            specs->items[i].core_pmu != specs->items[index].core_pmu &&
            specs->items[i].attr.config == specs->items[index].attr.config)
            return true;
    return false;
}

bool replace_cycles_by_clock(event_specs *specs)
{
    bool has_cycles = false;
    vector_each(spec, specs)
        if (is_replaceable(spec)) {
            make_clock(spec);
            has_cycles = true;
        }
    /* A hybrid CPU has a copy of them for each kind of core, but one clock serves all. */
    for (size_t i = specs->count; has_cycles && i--;) {
        struct event_spec *spec = &specs->items[i];
        if (!spec->core_pmu || event_spec_is_of_cores(spec))
            continue;
        if (has_earlier_twin(specs, i)) {
            event_specs_remove(specs, i);
        } else {
            spec->core_pmu = 0;
            spec->cpus.count = 0;
        }
    }
    return has_cycles;
}

void dissolve_software_groups(event_specs *specs)
{
    for (size_t first = 0, end; first < specs->count; first = end) {
        bool is_software = true;
        end = event_specs_end_of_group(specs, first);
        for (size_t i = first; i < end; i++)
            is_software &= specs->items[i].attr.type == PERF_TYPE_SOFTWARE ||
                           specs->items[i].attr.type == PERF_TYPE_TRACEPOINT;
        for (size_t i = first; i < end; i++)
            specs->items[i].is_member &= !is_software;
    }
}

typedef VECTOR(int) open_group;

static void open_group_cleanup(open_group *fds)
{
    while (fds->count)
        close(fds->items[--fds->count]);
    vector_free(fds);
}

/* Adds an event that is off. Returns errno or 0. */
static int add_to_group(open_group *fds, struct perf_event_attr attr, int tid, int cpu)
{
    /* Arm's driver finds room only for events that are on, or will be at an exec. */
    attr.disabled = attr.enable_on_exec = !fds->count;
    int fd = event_open(&attr, tid, cpu, fds->count ? fds->items[0] : -1);
    if (fd < 0)
        return errno;
    vector_push(fds, fd);
    return 0;
}

/* The index of the first member for which the PMU has no room; 0 if there is none. */
static size_t first_without_room(const struct perf_event_attr *attrs, size_t count, int tid,
                                 int cpu)
{
    OWNED(open_group) open_group fds = {0};
    int failure = 0;
    while (!failure && fds.count < count)
        failure = add_to_group(&fds, attrs[fds.count], tid, cpu);
    return failure == EINVAL || failure == ENOSPC ? fds.count : 0;
}

/*
 * The kernel accepts a group that would fit an empty PMU, though it never runs if others have
 * pinned events there. A pinned group shows that at once: it reads as empty.
 */
static bool is_crowded_out(const struct perf_event_attr *attrs, size_t count, int cpu)
{
    OWNED(open_group) open_group fds = {0};
    for (size_t i = 0; i < count; i++) {
        struct perf_event_attr attr = {.type = attrs[i].type,
                                       .size = attrs[i].size,
                                       .config = attrs[i].config,
                                       .config1 = attrs[i].config1,
                                       .config2 = attrs[i].config2,
                                       .pinned = i == 0,
                                       .exclude_kernel = attrs[i].exclude_kernel,
                                       .exclude_guest = attrs[i].exclude_guest};
        if (add_to_group(&fds, attr, 0, cpu) != 0)
            return false;
    }
    return fds.count && ioctl(fds.items[0], PERF_EVENT_IOC_ENABLE, 0) == 0 &&
           read(fds.items[0], &(uint64_t){0}, sizeof(uint64_t)) == 0;
}

/* To be freed; NULL if it fits. */
static char *why_group_does_not_fit(const struct event_spec *leader,
                                    const struct perf_event_attr *attrs, size_t count, int tid,
                                    int cpu)
{
    size_t refused = first_without_room(attrs, count, tid, event_spec_cpu_for_trial(leader, cpu));
    if (refused)
        return xformat("%s does not fit in the group of %s", leader[refused].name, leader->name);
    int here = sched_getcpu();
    if (event_spec_runs_on(leader, here) && is_crowded_out(attrs, count, here))
        return xformat("the group of %s needs a counter that another program%s holds", leader->name,
                       nmi_watchdog_is_on() ? " or kernel.nmi_watchdog" : "");
    return NULL;
}

struct error *fit_groups(event_specs *specs, const struct perf_event_attr *attrs, int tid, int cpu,
                         string_vector *notes)
{
    for (size_t first = 0, end; first < specs->count; first = end) {
        end = event_specs_end_of_group(specs, first);
        OWNED(free)
        char *why = end > first + 1 ? why_group_does_not_fit(&specs->items[first], attrs + first,
                                                             end - first, tid, cpu)
                                    : NULL;
        if (!why)
            continue;
        if (!specs->items[end - 1].is_weak)
            return error_new(ERROR_UNSUPPORTED, "%s; split the group, or add :W to it", why);
        note_add(notes, "%s, so its events are sampled apart", why);
        for (size_t i = first; i < end; i++)
            specs->items[i].is_member = false;
    }
    return NULL;
}
