#include "pipeline/prescan.h"

#include "pipeline/pipeline.h"

enum { ENOUGH_ADDRESSES = 2000 };

/* NULL if the recording is a stream. */
static struct reader *open_again(const struct reader *recording)
{
    const struct bytes *files;
    size_t count = reader_files(recording, &files);
    struct reader *reader;
    return count && succeeded(reader_open_mapped("", files, count, &reader)) ? reader : NULL;
}

static void scan(struct reader *reader, struct machine *machine, struct pipeline_hooks hooks)
{
    OWNED(pipeline_free)
    struct pipeline *pipeline = pipeline_new(
        &(struct pipeline_setup){reader_header(reader), .machine = machine, .hooks = hooks});
    pipeline_read(pipeline, reader, NULL);
}

static bool note_kernel_sample(void *context, struct sample_record *sample)
{
    struct prescan *prescan = context;
    if (sample_mode(sample) != PERF_RECORD_MISC_KERNEL ||
        prescan->kernel_addresses.count == ENOUGH_ADDRESSES)
        return false;
    vector_push(&prescan->kernel_addresses, sample->ip);
    OWNED(vector) frame_vector frames = {0};
    chain_decode(sample->callchain, &frames);
    frames.count = frames_find_user(&frames, 0);
    /* The first address is the sample's own, which may lie anywhere. The rest are callers. */
    uint64_t root = 0, callee = 0;
    vector_each(frame, &frames) {
        if (frame->address == sample->ip)
            continue;
        callee = root;
        root = frame->address - 1;
    }
    if (root) {
        vector_push(&prescan->kernel_roots, root);
        vector_push(&prescan->kernel_callees, callee);
    }
    return false;
}

bool prescan_make(struct prescan *prescan, const struct reader *recording, struct store *store)
{
    OWNED(reader_free) struct reader *reader = open_again(recording);
    if (!reader)
        return false;
    struct modules *modules = modules_new(store, reader_header(reader));
    struct machine *machine = machine_new(modules);
    scan(reader, machine, (struct pipeline_hooks){prescan, .admit = note_kernel_sample});
    prescan->jit_instances = modules->jit_instances;
    modules->jit_instances = (struct map){0};
    machine_free(machine);
    modules_free(modules);
    return true;
}

void prescan_cleanup(struct prescan *prescan)
{
    map_cleanup(&prescan->jit_instances);
    vector_free(&prescan->kernel_roots);
    vector_free(&prescan->kernel_callees);
    vector_free(&prescan->kernel_addresses);
}

static bool widen_span(void *context, struct sample_record *sample)
{
    struct range *span = context;
    if (!sample_is_sum_of_waits(sample))
        *span = (struct range){
            MIN(span->first, interval_start(sample->event, sample->time, sample->period)),
            MAX(span->last, sample->time)};
    return false;
}

struct range prescan_time_span(struct reader *recording)
{
    const struct header *header = reader_header(recording);
    /* perf notes the times only if it reads its file for build-ids, which it now seldom does. */
    bool must_scan = header_has_waits(header) || !header->last_sample_time;
    OWNED(reader_free) struct reader *reader = must_scan ? open_again(recording) : NULL;
    if (!reader)
        return (struct range){header->first_sample_time, header->last_sample_time};
    struct range span = {UINT64_MAX, 0};
    scan(reader, NULL, (struct pipeline_hooks){&span, .admit = widen_span});
    return span.last ? span : (struct range){0, 0};
}
