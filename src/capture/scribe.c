#include "capture/scribe.h"

#include "base/channel.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pack.h"
#include "base/parallel.h"
#include "capture/epilogue.h"
#include "capture/kernel_watch.h"
#include "perfdata/order.h"
#include "perfdata/writer.h"
#include "space/unwind.h"

#include <stdatomic.h>

enum { QUEUE_BYTES = 128 << 20, FLUSH_BYTES = 1 << 20 };
#define FLUSH_INTERVAL (200 * NS_PER_MS)

struct batch {
    byte_vector records;
    uint64_t complete_until;
};

struct scribe {
    const struct record_settings *settings;
    const struct header *live;
    struct channel batches;
    pthread_t thread;
    bool is_running;
    atomic_bool has_failed;

    /* The thread's own while it runs. */
    struct header header;
    struct writer *writer;
    struct error *failure;
    uint64_t flushed_at;
    struct store *store;
    struct modules *modules;
    struct machine *machine;
    struct kernel_watch kernel;
    struct record_queue queue;
    struct unwinder *unwinder;
    VECTOR(struct unwind_job) jobs;
    u64_vector chain;
    chain_frames frames;
    size_t deepest_kernel_chain;
    struct sampled_code sampled;
    struct record_summary summary;
};

static void queue_records(struct scribe *scribe, byte_vector *records)
{
    struct block *block = block_from_vector(records);
    for (struct cursor rest = cursor_over(block->content, false); cursor_left(&rest);) {
        uint64_t size = record_extent((struct bytes){rest.at, cursor_left(&rest)}, false);
        struct record record = record_at(cursor_bytes(&rest, size), false);
        const struct event *event = header_event_of(scribe->live, &record);
        if (event)
            record_queue_push(&scribe->queue,
                              (struct queued_record){record_time(&record, &event->attr),
                                                     record.whole.data, block, (uint32_t)size,
                                                     event->index});
    }
    block_release(block);
}

static void write_sample(struct scribe *scribe, const struct unwind_job *job)
{
    const struct sample *sample = &job->sample;
    enum stack_end end =
        chain_resolve(scribe->machine, job->thread, sample->time, job->chain, &scribe->frames);
    scribe->chain.count = 0;
    vector_append(&scribe->chain, job->chain.at, cursor_left(&job->chain) / 8);
    if (!job->was_unwound && scribe->frames.count >= scribe->deepest_kernel_chain &&
        !vector_last(&scribe->frames)->in_kernel)
        chain_mark_end(&scribe->chain, end = STACK_TOO_DEEP);
    /* perf would add its own unwinding of a kept dump to ours, so there the chain stays the
     * kernel's. */
    if (scribe->settings->keeps_stack_dumps)
        pack_bytes(writer_buffer(scribe->writer), job->record.whole.data, job->record.whole.size);
    else
        sample_rewrite(writer_buffer(scribe->writer), &job->record, sample, &scribe->chain,
                       DROP_USER_STATE);

    sampled_code_add(&scribe->sampled,
                     chain_own_frame(scribe->machine, job->thread, sample).location);
    vector_each(frame, &scribe->frames)
        sampled_code_add(&scribe->sampled, frame->location);
    scribe->header.first_sample_time = scribe->header.first_sample_time ?: sample->time;
    scribe->header.last_sample_time = MAX(scribe->header.last_sample_time, sample->time);
    scribe->summary.samples++;
    scribe->summary.samples_by_end[end]++;
}

static void write_waiting_samples(struct scribe *scribe)
{
    unwinder_run(scribe->unwinder, scribe->jobs.items, scribe->jobs.count);
    vector_each(job, &scribe->jobs)
        write_sample(scribe, job);
    scribe->jobs.count = 0;
}

static void write_until(struct scribe *scribe, uint64_t time)
{
    for (size_t i = 0, count = record_queue_take(&scribe->queue, time); i < count; i++) {
        const struct queued_record *queued = &scribe->queue.records.items[i];
        struct record record = queued_record_open(queued, false);
        if (record.type == PERF_RECORD_SAMPLE) {
            struct unwind_job *job = vector_reserve(&scribe->jobs, 1) + scribe->jobs.count;
            scribe->jobs.count += unwind_job_init(job, scribe->machine, &record,
                                                  scribe->live->events.items[queued->event_index]);
            continue;
        }
        write_waiting_samples(scribe);
        machine_apply(scribe->machine, &record, queued->time);
        pack_bytes(writer_buffer(scribe->writer), record.whole.data, record.whole.size);
        scribe->summary.throttles += record.type == PERF_RECORD_THROTTLE;
    }
    write_waiting_samples(scribe);
    record_queue_drop_taken(&scribe->queue);

    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (writer_buffer(scribe->writer)->count >= FLUSH_BYTES ||
        now - scribe->flushed_at >= FLUSH_INTERVAL) {
        scribe->flushed_at = now;
        scribe->failure = writer_flush(scribe->writer);
        scribe->has_failed = scribe->failure != NULL;
    }
}

static bool samples_kernel(const struct header *live)
{
    vector_each(event, &live->events)
        if (!(*event)->attr.exclude_kernel)
            return true;
    return false;
}

static void *run(void *argument)
{
    struct scribe *scribe = argument;
    byte_vector kernel_records = {0};
    if (samples_kernel(scribe->live))
        kernel_watch_start(&scribe->kernel, scribe->modules, &scribe->live->events.items[0]->attr,
                           scribe->header.sonde, &kernel_records);
    for (struct batch *batch; (batch = channel_receive(&scribe->batches)); free(batch)) {
        if (scribe->failure) {
            vector_free(&batch->records);
            continue;
        }
        kernel_watch_poll(&scribe->kernel, &kernel_records);
        queue_records(scribe, &kernel_records);
        queue_records(scribe, &batch->records);
        write_until(scribe, batch->complete_until);
    }
    vector_free(&kernel_records);
    return NULL;
}

/* The events as the file has them: with the side records, and usually without stack dumps. */
static void describe_events(struct scribe *scribe)
{
    vector_each(live, &scribe->live->events) {
        struct perf_event_attr attr = (*live)->attr;
        attr.read_format = PERF_FORMAT_ID;
        attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = (*live)->index == 0;
        if (!scribe->settings->keeps_stack_dumps) {
            attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
            attr.sample_regs_user = attr.sample_stack_user = attr.exclude_callchain_user = 0;
        }
        struct event *event = header_add_event(&scribe->header, &attr);
        replace_string(&event->name, xstrdup((*live)->name));
        vector_each(id, &(*live)->ids)
            header_add_id(&scribe->header, event, *id);
    }
}

struct error *scribe_new(const struct record_settings *settings, const struct header *live, int fd,
                         struct scribe **result)
{
    OWNED(scribe_free) struct scribe *scribe = xcalloc(1, sizeof(*scribe));
    scribe->settings = settings;
    scribe->live = live;
    channel_init(&scribe->batches, QUEUE_BYTES);
    describe_events(scribe);
    describe_run(&scribe->header, settings);
    scribe->writer = writer_new(fd, settings->output, &scribe->header);
    TRY(writer_flush(scribe->writer));
    scribe->store =
        store_new(&(struct store_options){.is_offline = true,
                                          .hostname = scribe->header.hostname,
                                          .kernel_release = scribe->header.kernel_release});
    scribe->modules = modules_new(scribe->store, &scribe->header);
    scribe->machine = machine_new(scribe->modules);
    scribe->machine->is_recording = true;
    /* Half of the cores at most: the program being measured needs them too. */
    scribe->unwinder = unwinder_new(scribe->header.arch, MAX(parallel_workers() / 2, 1));
    scribe->deepest_kernel_chain =
        (size_t)MAX(file_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH), 1);
    scribe->thread = thread_start(run, scribe);
    scribe->is_running = true;
    *result = TAKE(scribe);
    return NULL;
}

static void stop(struct scribe *scribe)
{
    channel_close(&scribe->batches);
    if (scribe->is_running)
        pthread_join(scribe->thread, NULL);
    scribe->is_running = false;
}

void scribe_free(struct scribe *scribe)
{
    if (!scribe)
        return;
    stop(scribe);
    channel_cleanup(&scribe->batches);
    sampled_code_cleanup(&scribe->sampled);
    vector_free(&scribe->frames);
    vector_free(&scribe->chain);
    vector_free(&scribe->jobs);
    unwinder_free(scribe->unwinder);
    record_queue_cleanup(&scribe->queue);
    machine_free(scribe->machine);
    modules_free(scribe->modules);
    kernel_watch_cleanup(&scribe->kernel);
    store_free(scribe->store);
    error_free(scribe->failure);
    writer_free(scribe->writer);
    header_cleanup(&scribe->header);
    free(scribe);
}

struct store *scribe_store(struct scribe *scribe)
{
    return scribe->store;
}

bool scribe_is_behind(struct scribe *scribe)
{
    return channel_is_full(&scribe->batches);
}

bool scribe_has_failed(const struct scribe *scribe)
{
    return scribe->has_failed;
}

void scribe_submit(struct scribe *scribe, byte_vector *records, uint64_t complete_until)
{
    struct batch batch = {*records, complete_until};
    *records = (byte_vector){0};
    channel_send(&scribe->batches, xmemdup(&batch, sizeof(batch)), batch.records.count);
}

struct error *scribe_finish(struct scribe *scribe, const struct jit_files *jit_files,
                            struct record_summary *summary)
{
    scribe_submit(scribe, &(byte_vector){0}, UINT64_MAX);
    stop(scribe);
    if (scribe->failure)
        return TAKE(scribe->failure);
    describe_sampled_code(&scribe->header, scribe->modules, &scribe->sampled, jit_files);
    TRY(writer_finish(scribe->writer));
    OWNED(error_free)
    struct error *uncached = cache_sampled_code(
        scribe->modules, &scribe->sampled,
        scribe->kernel.snapshots.count ? scribe->kernel.snapshots.items[0] : NULL);
    if (uncached)
        settings_notify(
            scribe->settings,
            "not all sampled files were cached, so rebuilding them will spoil this recording: %s",
            uncached->message);
    scribe->summary.lost_in_kernel = summary->lost_in_kernel;
    scribe->summary.lost_in_queue = summary->lost_in_queue;
    scribe->summary.file_size = writer_file_size(scribe->writer);
    *summary = scribe->summary;
    return NULL;
}
