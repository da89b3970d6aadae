/* Event names from tables: the kernel's generic caches, and libpfm4's for each CPU model. */
#pragma once

#include "perfdata/records/event.h"

/* Such as "cycles", "L1-dcache-load-misses" or "r1a8". Sets the type and config. */
bool generic_event_parse(const char *name, struct perf_event_attr *attr);
void cache_event_names(string_vector *names);

/* libpfm4 is loaded by the first call to one of these three. They are not thread-safe. */

/* Why the other two know no events, if that is for want of the library; else NULL. */
struct error *why_model_events_are_missing(void);

struct model_event {
    struct perf_event_attr attr;
    bool is_on_all_cores; /* its code means the same on each kind of core */
};

typedef VECTOR(struct model_event) model_events;

/*
 * Such as "INST_RETIRED:ANY_P" or "skl::inst_retired.any_p". Adds what the name means to each model
 * of core that is present, libpfm4's own choice first. ERROR_ABSENT if there is none.
 */
struct error *model_event_parse(const char *name, model_events *events);
typedef void model_event_visitor(void *context, const char *name, const char *description);
void model_events_each(model_event_visitor *visit, void *context);
