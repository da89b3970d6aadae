/* Which parts of a run to measure. */
#pragma once

#include "base/format/ranges.h"
#include "perfdata/records/record.h"

/* Whether to follow the program's prctl calls. */
enum call_wish { CALLS_IF_HARMLESS, CALLS_ALWAYS, CALLS_BY_FILTER, CALLS_NEVER };

/* Zero-initialised gives the defaults. */
struct region_settings {
    enum call_wish calls;
    bool starts_paused;      /* until the program's prctl */
    bool starts_disabled;    /* until a window opens, or the control channel says so */
    bool has_thread_scope;   /* prctl switches the calling thread, not its process */
    const char *function;    /* measure only inside it */
    const char *control;     /* fifo:COMMANDS[,ACKS] or fd:COMMANDS[,ACKS] */
    struct range windows[8]; /* of milliseconds to measure, in order */
    size_t window_count;
};

static inline bool region_settings_start_off(const struct region_settings *settings)
{
    return settings->starts_paused || settings->starts_disabled || settings->function;
}

/* `time` is on CLOCK_MONOTONIC. The mark is valid during the call. */
typedef void mark_handler(void *context, const struct mark_record *mark, uint64_t time);
