/* Changes a recording's list of events to what this machine can sample. */
#pragma once

#include "record/events/event_spec.h"

/* Puts cpu-clock in the place of cycles. False if the list has no cycles. */
bool replace_cycles_by_clock(event_specs *specs);
/* Software events are never multiplexed, so a group does nothing for them. Without it, a clock can
 * be switched alone. */
void dissolve_software_groups(event_specs *specs);
/*
 * Opens each group whole, on the task and CPU where the events were settled to `attrs`. One that
 * does not fit the PMU is dissolved if it has the modifier W, and is otherwise an error.
 */
struct error *fit_groups(event_specs *specs, const struct perf_event_attr *attrs, int tid, int cpu,
                         string_vector *notes);
