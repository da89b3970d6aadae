/* The records that let a file start in the middle of a recording: all that holds at that moment. */
#pragma once

#include "process/machine.h"
#include "process/marks.h"

/* What the machine does not remember. Zero-initialised is empty. */
struct synthesizer {
    struct map fates;                            /* by tid */
    struct intern_table kernel_places;           /* by start and length */
    VECTOR(struct kernel_record) kernel_records; /* the latest for each place */
    uint64_t kernel_serial;
};

/* Takes every record other than a sample, in time order. */
void synthesizer_note(struct synthesizer *synthesizer, const struct record *record);
/* Appends records, laid out for `attr`, with a time of 0. */
void synthesizer_write(const struct synthesizer *synthesizer, const struct machine *machine,
                       const struct marks *marks, const struct perf_event_attr *attr,
                       byte_vector *out);
void synthesizer_cleanup(struct synthesizer *synthesizer);
