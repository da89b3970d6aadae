#include "record/events/event_spec.h"

#include "base/text.h"
#include "record/events/event_open.h"

#include <errno.h>
#include <sys/ioctl.h>

struct event_spec event_spec_copy(const struct event_spec *spec)
{
    struct event_spec copy = *spec;
    copy.name = xstrdup(spec->name);
    copy.unit = xstrdup_or_null(spec->unit);
    copy.tracepoint = xstrdup_or_null(spec->tracepoint);
    copy.filter = xstrdup_or_null(spec->filter);
    copy.probe.location = xstrdup_or_null(spec->probe.location);
    copy.probe.is_defined = false;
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

void event_spec_cleanup(struct event_spec *spec)
{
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

struct error *event_spec_set_filter(const struct event_spec *spec, int fd)
{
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

static void lay_over(const struct event_spec *spec, struct perf_event_attr *attr)
{
    const struct perf_event_attr *own = &spec->attr;
    attr->type = own->type;
    attr->config = own->config;
    attr->config1 = own->config1;
    attr->config2 = own->config2;
    attr->bp_type = own->bp_type;
    attr->exclude_user = own->exclude_user;
    attr->exclude_kernel = own->exclude_kernel;
    attr->exclude_hv = own->exclude_hv;
    attr->exclude_idle = own->exclude_idle;
    attr->exclude_host = own->exclude_host;
    attr->exclude_guest = spec->has_guest_choice ? own->exclude_guest : 1;
    attr->pinned = own->pinned;
    attr->exclusive = own->exclusive;
    attr->precise_ip = spec->wants_most_precise ? 3 : own->precise_ip;
    if (!attr->sample_period) {
        attr->precise_ip = 0; /* the kernel allows it only for sampling */
    } else if (own->sample_period) {
        attr->freq = own->freq;
        attr->sample_period = own->sample_period;
    }
}

/* Returns errno or 0. Changes `attr` only on success. */
static int try_open(const struct event_spec *spec, struct perf_event_attr *attr, int pid, int cpu)
{
    struct perf_event_attr tried = *attr;
    /* Newer kernels treat a call chain as a way into the kernel, unless told so too. */
    if (tried.exclude_kernel && (tried.sample_type & PERF_SAMPLE_CALLCHAIN))
        tried.exclude_callchain_kernel = 1;
    for (;;) {
        OWNED(close) int fd = event_open(&tried, pid, cpu, -1);
        if (fd >= 0) {
            *attr = tried;
            return 0;
        }
        int failure = errno;
        if (failure != EINVAL && !event_is_absent(failure))
            return failure;
        if (tried.precise_ip)
            tried.precise_ip--;
        else if (tried.exclude_guest && !spec->has_guest_choice)
            tried.exclude_guest = 0; /* some PMUs can exclude nothing */
        else
            return failure;
    }
}

/* Replaces the modifiers p and P in a name by the level that was granted, and may add u. */
static void rename_as_settled(struct event_spec *spec, unsigned precise)
{
    spec->bare_length = spec->bare_length ?: strlen(spec->name);
    const char *given = spec->name + spec->bare_length;
    OWNED(free) char *kept = xstrdup(given);
    char *end = kept;
    for (; *given; given++)
        if (!strchr(":pP", *given))
            *end++ = *given;
    *end = '\0';
    spec->name[spec->bare_length] = '\0';
    OWNED(free)
    char *modifiers = xformat("%s%s%.*s", kept, spec->lost_kernel ? "u" : "", (int)precise, "ppp");
    event_spec_name_modifiers(spec, modifiers);
}

struct error *event_spec_settle(struct event_spec *spec, struct perf_event_attr *attr, int pid,
                                int cpu, int *failure)
{
    *failure = 0;
    if (spec->probe.control && !spec->probe.is_defined)
        TRY(error_in(spec->name, probe_define(&spec->probe, &spec->tracepoint, &spec->attr)));
    lay_over(spec, attr);
    if (!event_spec_runs_on(spec, cpu) || (spec->is_uncore && cpu < 0 && spec->cpus.count))
        cpu = (int)spec->cpus.items[0];
    unsigned asked = attr->precise_ip;
    *failure = try_open(spec, attr, pid, cpu);
    if (event_is_forbidden(*failure) && !spec->has_levels) {
        attr->exclude_kernel = attr->exclude_hv = 1;
        int again = try_open(spec, attr, pid, cpu);
        spec->lost_kernel = !again;
        /* EINVAL here means that the PMU cannot leave the kernel out. */
        if (again == EINVAL)
            attr->exclude_kernel = attr->exclude_hv = 0;
        else
            *failure = again;
    }
    if (*failure) {
        attr->precise_ip = 0; /* it failed without, too */
        return event_refusal_on(spec->name, attr, pid, *failure);
    }
    spec->lost_precise = spec->wants_most_precise ? 0 : (uint8_t)(asked - attr->precise_ip);
    if (spec->lost_kernel || spec->lost_precise || (asked && spec->wants_most_precise))
        rename_as_settled(spec, attr->precise_ip);
    return NULL;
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
