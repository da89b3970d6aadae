/* Event names from tables: the kernel's generic caches, and libpfm4's for each CPU model. */
#pragma once

#include "perfdata/records/event.h"

/* Such as "L1-dcache-load-misses". Sets the type and config. */
bool cache_event_parse(const char *name, struct perf_event_attr *attr);
void cache_event_names(string_vector *names);

/* libpfm4 is loaded by the first call to one of these three. They are not thread-safe. */

/* Why the other two know no events, if that is for want of the library; else NULL. */
struct error *why_model_events_are_missing(void);
/* Such as "INST_RETIRED:ANY_P" or "skl::inst_retired.any_p". ERROR_ABSENT if there is none. */
struct error *model_event_parse(const char *name, struct perf_event_attr *attr);
typedef void model_event_visitor(void *context, const char *name, const char *description);
void model_events_each(model_event_visitor *visit, void *context);
