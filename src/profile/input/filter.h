/* Which samples count. Zero-initialised passes all. */
#pragma once

#include "base/format/ranges.h"
#include "perfdata/header.h"
#include "process/machine.h"
#include "process/marks.h"
#include "sample/sample.h"

enum time_kind { TIME_BY_EVENT, TIME_ON_CPU, TIME_OFF_CPU, TIME_WALL };

struct filter {
    enum time_kind time_kind;
    bool keeps_raw_branches;
    bool has_relative_shares; /* of the samples that pass, not of all in scope */
    bool matches_callers;     /* objects and symbols may be anywhere on a sample's stack */
    string_vector comms, objects, symbols, regions;
    ranges pids, tids, cpus, times;
    ranges time_shares; /* in millionths of the recording, until filter_prepare */
    ranges windows;     /* the times again, sorted and apart, each without its `last`: for waits */
    VECTOR(struct map) symbol_verdicts; /* by module id, then offset */
};

/* perf's forms: "START,STOP" in seconds, several apart by spaces; or "10%/2,30%-40%". */
struct error *filter_parse_times(struct filter *filter, const char *text);
bool filter_is_set(const struct filter *filter);
/* Call before each recording's samples. Only `time_shares` need its span, which is 0 if not known.
 */
struct error *filter_prepare(struct filter *filter, const struct header *header, struct range span);
/* No earlier sample passes. */
uint64_t filter_earliest_time(const struct filter *filter);
void filter_cleanup(struct filter *filter);

/* Whether the sample is a wait, of which only the parts in `windows` count. */
static inline bool filter_clips(const struct filter *filter, const struct sample *sample)
{
    return filter->windows.count && event_is_wait(sample->event);
}

/* Times, CPUs and regions set the scope. A region includes those inside it. The caller clips waits.
 */
bool filter_has_in_scope(const struct filter *filter, const struct sample *sample,
                         const struct marks *marks);
/* The other filters choose rows, as in perf. Objects and symbols are those of the sample's own
 * address. */
bool filter_accepts(struct filter *filter, const struct sample *sample, struct location own);
bool filter_accepts_code(struct filter *filter, struct location location);
