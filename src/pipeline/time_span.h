/* When a recording begins and ends. A wait is sampled at its end, and reaches back by its period.
 */
#pragma once

#include "base/format/ranges.h"
#include "perfdata/reader.h"
#include "perfdata/records/sample.h"

static inline uint64_t sample_start_time(const struct sample_record *sample)
{
    return !event_is_wait(sample->event) ? sample->time
                                         : sample->time - MIN(sample->period, sample->time);
}

/* Both are 0 if it is not known. A header leaves out how far waits reach, so with them this takes a
 * pass over the file. */
struct range recording_time_span(struct reader *reader);
