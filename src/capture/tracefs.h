/* The kernel's tracepoints, and the probes that Sonde adds to them. Not thread-safe. */
#pragma once

#include "capture/event_spec.h"

/*
 * Where tracefs can be read, valid until exit. If it is not mounted, root gets a mount of its own
 * that is attached nowhere and ends with the process.
 */
struct error *tracefs_root(const char **root);
/* Appends "system:name" for each tracepoint that the two globs match. */
struct error *tracefs_match(const char *system_glob, const char *name_glob, string_vector *names);
/* Sets the type and config of a spec whose `tracepoint` is set. */
struct error *tracefs_identify(struct event_spec *spec);

/* Takes "kprobe:FUNC", "uprobe:FILE:FUNC" and the ret forms. Leaves probe->control NULL if the
 * word is none of those. */
struct error *probe_parse(const char *word, struct probe *probe);
/* Adds the spec's probe to tracefs, and makes the spec that tracepoint. */
struct error *probe_define(struct event_spec *spec);
void probe_remove(struct event_spec *spec);
