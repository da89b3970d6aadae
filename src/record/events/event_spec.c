#include "record/events/event_spec.h"

#include "base/text.h"

#include <sys/ioctl.h>

struct event_spec event_spec_copy(const struct event_spec *spec)
{
    struct event_spec copy = *spec;
    copy.name = xstrdup(spec->name);
    copy.unit = xstrdup_or_null(spec->unit);
    copy.tracepoint = xstrdup_or_null(spec->tracepoint);
    copy.filter = xstrdup_or_null(spec->filter);
    copy.probe.location = xstrdup_or_null(spec->probe.location);
    copy.probe.is_defined = copy.holds_tracepoint = false;
    copy.cpus = (u32_vector){0};
    vector_append(&copy.cpus, spec->cpus.items, spec->cpus.count);
    return copy;
}

void event_spec_name_modifiers(struct event_spec *spec, const char *modifiers)
{
    spec->bare_length = spec->bare_length ?: strlen(spec->name);
    bool needs_colon = *modifiers && !spec->name[spec->bare_length] && !text_ends(spec->name, "/");
    replace_string(&spec->name, xformat("%s%s%s", spec->name, needs_colon ? ":" : "", modifiers));
}

static void release_tracepoint(struct event_spec *spec)
{
    if (spec->holds_tracepoint)
        close(spec->holder);
    spec->holds_tracepoint = false;
}

void event_spec_cleanup(struct event_spec *spec)
{
    release_tracepoint(spec);
    probe_remove(&spec->probe, spec->tracepoint);
    free(spec->name);
    free(spec->unit);
    free(spec->tracepoint);
    free(spec->filter);
    free(spec->probe.location);
    vector_free(&spec->cpus);
}

void event_specs_cleanup(event_specs *specs)
{
    vector_each(spec, specs)
        event_spec_cleanup(spec);
    vector_free(specs);
}

void event_specs_remove(event_specs *specs, size_t index)
{
    struct event_spec *spec = &specs->items[index];
    size_t later = --specs->count - index;
    if (later && !spec->is_member)
        spec[1].is_member = false;
    event_spec_cleanup(spec);
    memmove(spec, spec + 1, later * sizeof(*spec));
}

size_t event_specs_end_of_group(const event_specs *specs, size_t leader)
{
    size_t end = leader + 1;
    while (end < specs->count && specs->items[end].is_member)
        end++;
    return end;
}

struct error *event_specs_filter(event_specs *specs, const char *filter)
{
    if (!specs->count || (!vector_last(specs)->tracepoint && !vector_last(specs)->probe.control))
        return error_new(ERROR_USAGE, "--filter must follow -e with a tracepoint");
    vector_each(spec, specs)
        if (spec->word == vector_last(specs)->word)
            replace_string(&spec->filter, spec->filter
                                              ? xformat("(%s) && (%s)", spec->filter, filter)
                                              : xstrdup(filter));
    return NULL;
}

struct error *event_spec_finish_opening(struct event_spec *spec, int fd)
{
    release_tracepoint(spec);
    if (!spec->filter || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, spec->filter) == 0)
        return NULL;
    return error_new(ERROR_USAGE,
                     "the kernel refuses the filter '%s' for %s; the fields are in "
                     "/sys/kernel/tracing/events/%s/format",
                     spec->filter, spec->name, spec->tracepoint);
}

bool event_spec_runs_on(const struct event_spec *spec, int cpu)
{
    return cpu < 0 || !spec->cpus.count || vector_has(&spec->cpus, (uint32_t)cpu);
}

int event_spec_cpu_for_trial(const struct event_spec *spec, int cpu)
{
    bool needs_own = !event_spec_runs_on(spec, cpu) ||
                     (cpu < 0 && spec->cpus.count && (spec->is_uncore || spec->is_bound_by_cpu));
    return needs_own ? (int)spec->cpus.items[0] : cpu;
}

bool event_spec_is_of_cores(const struct event_spec *spec)
{
    return attr_is_generic_hardware(&spec->attr) || spec->attr.type == PERF_TYPE_RAW ||
           spec->is_of_core_pmu;
}

bool event_spec_is_of_kernel(const struct event_spec *spec)
{
    if (spec->probe.control)
        return text_starts(spec->probe.control, "kprobe");
    /* Other people's uprobes, in the group that perf gives them, happen in user space. */
    if (spec->tracepoint)
        return !text_starts(spec->tracepoint, "syscalls/") &&
               !text_starts(spec->tracepoint, "probe_") &&
               !text_starts(spec->tracepoint, "uprobes/");
    return spec->attr.type == PERF_TYPE_SOFTWARE &&
           (spec->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
            spec->attr.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
            spec->attr.config == PERF_COUNT_SW_CGROUP_SWITCHES);
}
