/* The kprobes and uprobes that Sonde adds to the kernel's tracepoints. Not thread-safe. */
#pragma once

#include "perfdata/records/event.h"

/* It exists in tracefs from probe_define until probe_remove. */
struct probe {
    const char *control; /* "kprobe_events" or "uprobe_events"; NULL for any other event */
    char *location;
    bool is_return, is_defined;
};

/* "kprobe:FUNC", "uprobe:FILE:FUNC" and the ret forms. */
bool is_probe_word(const char *word);
struct error *probe_parse(const char *word, struct probe *probe);
/* Adds the probe to tracefs, and gives the tracepoint that it becomes. */
struct error *probe_define(struct probe *probe, char **tracepoint, struct perf_event_attr *attr);
void probe_remove(struct probe *probe, const char *tracepoint);
