#include "pipeline/time_span.h"

struct range recording_time_span(struct reader *original)
{
    const struct header *header = reader_header(original);
    const struct bytes *files;
    size_t file_count = reader_files(original, &files);
    OWNED(reader_free) struct reader *reader = NULL;
    if (!header_has_waits(header) || !file_count ||
        !succeeded(reader_open_mapped("", files, file_count, &reader)))
        return (struct range){header->first_sample_time, header->last_sample_time};
    header = reader_header(reader);
    struct range span = {UINT64_MAX, 0};
    const struct queued_record *records;
    for (size_t count; (count = reader_next(reader, &records));)
        for (const struct queued_record *queued = records; queued < records + count; queued++) {
            struct record record = queued_record_open(queued, header->big_endian);
            struct sample_record sample;
            if (record.type == PERF_RECORD_SAMPLE &&
                sample_decode(&record, header->events.items[queued->event_index], &sample) &&
                !sample_is_sum_of_waits(&sample))
                span = (struct range){MIN(span.first, sample_start_time(&sample)),
                                      MAX(span.last, sample.time)};
        }
    return span.last ? span : (struct range){0, 0};
}
