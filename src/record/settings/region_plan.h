/* What the parts that follow regions need to know of a run. */
#pragma once

#include "record/settings/region_settings.h"
#include "record/tasks/targets.h"
#include "record/workload/workload.h"

/* All is borrowed. */
struct region_plan {
    const struct region_settings *settings;
    const struct targets *targets;
    struct workload *workload; /* NULL unless what is measured includes a program that we start */
    const char *obstacle;      /* why calls of running tasks cannot be followed, if that is so */
    bool holds_threads;        /* a thread waits while its mark is handled, as counting needs */
    bool has_tracer;           /* the sampler traces the program, and must take regions_observer */
    void (*notify)(const char *message); /* called on any thread */
};
