/* The kernel's tracepoints. Not thread-safe. */
#pragma once

#include "perfdata/records/event.h"

/*
 * Where tracefs can be read, valid until exit. If it is not mounted, root gets a mount of its own
 * that is attached nowhere and ends with the process.
 */
struct error *tracefs_root(const char **root);
/* Appends "system:name" for each tracepoint that the two globs match. */
struct error *tracefs_match(const char *system_glob, const char *name_glob, string_vector *names);
/* Sets the type and config for "system/name". */
struct error *tracefs_identify(const char *tracepoint, struct perf_event_attr *attr);
