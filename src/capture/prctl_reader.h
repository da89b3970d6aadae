/* The real-time thread that prctl_watch.h has on one CPU. */
#pragma once

#include "capture/prctl_hold.h"
#include "capture/prctl_watch.h"
#include "capture/ring.h"

struct prctl_reader {
    const struct prctl_watch_plan *plan;
    uint32_t cpu;
    int link;
    struct ring ring;
    pthread_t thread;
    struct prctl_watch_flaws flaws;
    /* Oldest first. Sonde has yet to answer the last `unanswered` of them. */
    VECTOR(struct prctl_hold) holds;
    size_t unanswered;
};

/* For the events that write to its ring, but for the type and config. */
struct perf_event_attr prctl_reader_attr(void);
/* Runs until Sonde shuts the link. */
void *prctl_reader_run(void *argument);
