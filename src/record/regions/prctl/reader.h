/* The real-time thread that prctl_watch.h has on one CPU. */
#pragma once

#include "record/events/ring.h"
#include "record/regions/prctl/hold.h"
#include "record/regions/prctl/region_calls.h"
#include "record/tasks/targets.h"

struct prctl_watch_plan {
    const struct targets *targets;
    int program;        /* waiting to exec; used unless `targets` has tasks */
    bool has_tracer;    /* so that no thread can be held */
    bool holds_threads; /* a caller waits until its mark has been handled */
};

/* What was not followed exactly. */
struct prctl_watch_flaws {
    uint64_t calls, late_calls, lost_calls;
    bool has_died;
};

/* What it sends on its link. For a held call, Sonde answers with a bool: whether it was heard. */
struct seen_call {
    struct region_call call;
    uint64_t time, is_held;
};

struct prctl_reader {
    const struct prctl_watch_plan *plan;
    uint32_t cpu;
    int link;
    struct ring ring;
    pthread_t thread;
    struct prctl_watch_flaws flaws;
    string_vector low_files; /* with code below 4 GiB, as that of a 32-bit program is */
    /* Oldest first. Sonde has yet to answer the last `unanswered` of them. */
    VECTOR(struct prctl_hold) holds;
    size_t unanswered;
};

/* For the events that write to its ring, but for the type and config. */
struct perf_event_attr prctl_reader_attr(void);
/* Runs until Sonde shuts the link. */
void *prctl_reader_run(void *argument);
