/* Events as the kernel and perf.data describe them: by an attr and a name. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "perfdata/records/format.h"
#include "sample/event.h"

/* The register with the length of SVE's vectors, which sets the size of some frames. DWARF and
 * sample_regs_user give it the same number. */
enum { ARM64_VG = 46 };
#define ARM64_VG_REGISTER (UINT64_C(1) << ARM64_VG)

/* Declares the event's role, unit and the rest, as its attr and its name state them. */
void event_decode(struct event *event);
/* Takes the name, and decodes the event again. */
void event_rename(struct event *event, char *name);
/* The attr and the name under which a file has the time that threads spend in that state. */
struct perf_event_attr wait_event_attr(bool excludes_kernel);
const char *wait_event_name(enum thread_state state);

/* Reads an attr of any size, older or newer than ours, that fills `stored`. */
struct perf_event_attr attr_decode(struct cursor stored);

/* perf's name for an attr, such as "cycles:u". */
NEVER_NULL char *attr_name(const struct perf_event_attr *attr);
/* Sets the type, config and modifiers from a generic or raw name in perf's spelling. */
struct error *attr_parse(const char *name, struct perf_event_attr *attr);

static inline bool attr_is_cycles(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

static inline bool attr_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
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
