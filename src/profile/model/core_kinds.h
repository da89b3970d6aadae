/* A hybrid CPU samples one event on a PMU for each kind of core. These treat them as that one
 * event. */
#pragma once

#include "profile/model/profile.h"

/* Replaces each such set of a profile's events by their sum. */
void profile_join_core_kinds(struct profile *profile);

/* "cycles" names cycles:u and cpu_core/cycles/ too, and "cpu_atom" whatever that PMU sampled. */
bool event_is_named(const struct event *event, const char *name);
/* Whether a name for `event_is_named` asks for one kind of core. It may be NULL. */
bool names_core_kind(const char *name);
/* Whether two recordings' events count the same thing, whatever their modifiers. */
bool events_are_alike(const struct event *a, const struct event *b);
