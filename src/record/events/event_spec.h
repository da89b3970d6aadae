/* Events as people name them after -e, in perf's syntax. */
#pragma once

#include "record/events/probe.h"

struct event_spec {
    /* Only what the name says. sample_period is 0 unless a period= or freq= term gave one. */
    struct perf_event_attr attr;
    char *name;
    size_t bare_length; /* of the name without its modifiers; 0 if it has none */
    char *unit;         /* of the count times `scale`; NULL for a plain count */
    double scale;
    char *tracepoint; /* "system/name", its folder under tracefs's events/; or NULL */
    char *filter;
    struct probe probe;
    u32_vector cpus;     /* the only CPUs that it may be opened on; empty: any */
    uint32_t core_pmu;   /* the type of its PMU on a hybrid CPU; else 0 */
    uint32_t word;       /* shared by the events that one word of the list stands for */
    bool is_member;      /* of the group that the nearest earlier non-member leads */
    bool is_uncore;      /* counts for a whole socket, never for a task */
    bool has_levels;     /* u, k or h was given */
    bool is_of_core_pmu; /* it names the PMU of the CPU's own counters */
    bool has_guest_choice, wants_most_precise, is_weak;

    /* Settling sets the rest. */
    const char *why_refused; /* if the cause is known, and is not one of permission */
    bool is_bound_by_cpu;    /* only the CPU that it is opened on can choose its kind of core */
    bool holds_tracepoint;
    int holder;       /* an idle event that keeps the tracepoint in use until this one is opened */
    bool lost_kernel; /* the kernel had to be left out */
    uint8_t lost_precise; /* by how many levels :p had to be lowered */
};

typedef VECTOR(struct event_spec) event_specs;

/*
 * Appends the events of one -e argument. A glob gives several, and so does a generic event on a
 * hybrid CPU. It changes nothing on the machine, so an option parser may call it and exit.
 */
struct error *event_specs_parse(event_specs *specs, const char *list);
/* --filter: for the tracepoints and probes of the last word parsed. */
struct error *event_specs_filter(event_specs *specs, const char *filter);
/* If it leads a group, the next member takes over. */
void event_specs_remove(event_specs *specs, size_t index);
size_t event_specs_end_of_group(const event_specs *specs, size_t leader);
/* Close the events first, or their probes stay behind until the next run that makes one. */
void event_specs_cleanup(event_specs *specs);

/*
 * Call once before opening an event. Lays the spec over `attr`, which holds the caller's sampling
 * or counting fields, makes its probe, and tries it on `pid` and `cpu` (or on one of the spec's own
 * CPUs). Where the kernel refuses it lowers the precision, and leaves the kernel out unless levels
 * were given; `attr` and the spec's name then say what will be measured. On failure `*failure` is
 * errno, or 0 if the error is about the probe. `pid` is a tid, 0 or -1.
 */
struct error *event_spec_settle(struct event_spec *spec, struct perf_event_attr *attr, int pid,
                                int cpu, int *failure);
/* The same for a member of a group, which may exist only beside that settled leader. */
struct error *event_spec_settle_beside(struct event_spec *spec, struct perf_event_attr *attr,
                                       const struct perf_event_attr *leader, int pid, int cpu,
                                       int *failure);
/* `cpu` if the event can be opened there, or else one of its own. */
int event_spec_cpu_for_trial(const struct event_spec *spec, int cpu);
/* Whether to open it on this CPU; true for -1. */
bool event_spec_runs_on(const struct event_spec *spec, int cpu);
/* Call for each newly opened event. It sets the filter, if there is one. */
struct error *event_spec_finish_opening(struct event_spec *spec, int fd);

/* For those who build lists. */
struct event_spec event_spec_copy(const struct event_spec *spec);
void event_spec_name_modifiers(struct event_spec *spec, const char *modifiers);
void event_spec_cleanup(struct event_spec *spec);
/* Whether it happens only in the kernel, so that :u leaves nothing of it. */
bool event_spec_is_of_kernel(const struct event_spec *spec);
/* Whether it needs one of the CPU's own counters. */
bool event_spec_is_of_cores(const struct event_spec *spec);

/* The upper half of such an event's config may hold the type of a PMU: its extended type. */
static inline bool attr_is_generic_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}
