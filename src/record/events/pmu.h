/* The PMUs that sysfs describes. As for perf, $SYSFS_PATH can stand in for /sys. */
#pragma once

#include "record/events/event_spec.h"

void pmu_names(string_vector *names);
/* The PMUs of the CPU's own counters, one for each kind of core. */
void pmu_core_names(string_vector *names);
/* The same, but none if there is only one kind. */
void pmu_hybrid_names(string_vector *names);
/* To be freed; NULL if there is none. */
char *pmu_of_type(uint32_t type);
/* Those that a name or glob means: "uncore_imc" and "imc" also find uncore_imc_0. */
void pmu_match(const char *glob, string_vector *names);
void pmu_event_names(const char *pmu, string_vector *names);
/* The terms of an event, named in any case, to be freed; NULL if the PMU has no such event. */
char *pmu_event_terms(const char *pmu, const char *event);

/* Sets the spec's type, and the CPUs that the PMU serves. */
void pmu_adopt(const char *pmu, struct event_spec *spec);
/* Applies "event=0x3c,edge,period=1000". Without a PMU, only the terms that every event has. */
struct error *pmu_apply_terms(const char *pmu, const char *list, struct event_spec *spec);
