#include "record/samplers/perf/event_fallback.h"

#include "base/notes.h"
#include "record/events/event_open.h"

#include <errno.h>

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

/* Returns errno or 0, and the index of the event that was refused. */
static int try_group(const struct perf_event_attr *attrs, size_t count, int tid, int cpu,
                     size_t *refused)
{
    OWNED(vector) VECTOR(int) fds = {0};
    int failure = 0;
    for (*refused = 0; *refused < count; ++*refused) {
        struct perf_event_attr attr = attrs[*refused];
        /* Arm's driver finds room only for events that are on, or will be at an exec. */
        attr.disabled = attr.enable_on_exec = !fds.count;
        int fd = event_open(&attr, tid, cpu, fds.count ? fds.items[0] : -1);
        if (fd < 0) {
            failure = errno;
            break;
        }
        vector_push(&fds, fd);
    }
    while (fds.count)
        close(fds.items[--fds.count]);
    return failure;
}

struct error *fit_groups(event_specs *specs, const struct perf_event_attr *attrs, int tid, int cpu,
                         string_vector *notes)
{
    for (size_t first = 0, end, refused; first < specs->count; first = end) {
        const struct event_spec *leader = &specs->items[first];
        end = event_specs_end_of_group(specs, first);
        if (end == first + 1)
            continue;
        int failure = try_group(attrs + first, end - first, tid,
                                event_spec_cpu_for_trial(leader, cpu), &refused);
        if (!refused || (failure != EINVAL && failure != ENOSPC))
            continue;
        const struct event_spec *member = leader + refused;
        if (!member->is_weak)
            return error_new(ERROR_UNSUPPORTED,
                             "cannot sample %s: it does not fit in the group of %s; split the "
                             "group, or add :W to it",
                             member->name, leader->name);
        note_add(notes, "the group of %s does not fit the PMU, so its events are sampled apart",
                 leader->name);
        for (size_t i = first; i < end; i++)
            specs->items[i].is_member = false;
    }
    return NULL;
}
