/* What was sampled: an attr, its name, and the ids that its records carry. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"
#include "perfdata/records/format.h"

struct event {
    struct perf_event_attr attr;
    char *name;
    u64_vector ids;
    uint32_t index; /* in its recording */
};

/* Reads an attr of any size, older or newer than ours, that fills `stored`. */
struct perf_event_attr attr_decode(struct cursor stored);

/* perf's name for an attr, such as "cycles:u". */
NEVER_NULL char *attr_name(const struct perf_event_attr *attr);
/* Sets the type, config and modifiers from a generic or raw name in perf's spelling. */
struct error *attr_parse(const char *name, struct perf_event_attr *attr);

/* Whether periods are nanoseconds. Sampled bpf-output events hold time off the CPU. */
static inline bool attr_is_cycles(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

static inline bool attr_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK ||
            attr->config == PERF_COUNT_SW_BPF_OUTPUT);
}

/* An event that only carries mappings and thread names. */
static inline bool attr_is_dummy(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

/*
 * Time off the CPU is stored as samples of these two events, whose periods are nanoseconds. Both
 * are bpf-output events, and the first has the name that perf gives it.
 */
#define BLOCKED_EVENT "offcpu-time"
#define PREEMPTED_EVENT "preempted-time"

enum thread_state { STATE_RUNNING, STATE_BLOCKED, STATE_PREEMPTED };

static inline enum thread_state event_thread_state(const struct event *event)
{
    if (event->attr.type != PERF_TYPE_SOFTWARE || event->attr.config != PERF_COUNT_SW_BPF_OUTPUT)
        return STATE_RUNNING;
    return strcmp(event->name, BLOCKED_EVENT) == 0     ? STATE_BLOCKED
           : strcmp(event->name, PREEMPTED_EVENT) == 0 ? STATE_PREEMPTED
                                                       : STATE_RUNNING;
}

/* Newer versions of `perf record --off-cpu` put a wait's thread, length and chain in raw data. */
static inline bool attr_may_have_raw_waits(const struct perf_event_attr *attr)
{
    return (attr->sample_type & PERF_SAMPLE_RAW) && attr->type == PERF_TYPE_SOFTWARE &&
           attr->config == PERF_COUNT_SW_BPF_OUTPUT;
}

static inline bool attr_has_stacks(const struct perf_event_attr *attr)
{
    return (attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)) ||
           attr_may_have_raw_waits(attr);
}
/* Appends the names, other than rNNNN, that attr_parse takes. */
void generic_event_names(string_vector *names);
