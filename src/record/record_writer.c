#include "record/record_writer.h"

#include "base/pack.h"
#include "os/channel.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/parallel.h"
#include "perfdata/records/branch.h"
#include "perfdata/records/order.h"
#include "process/sweep.h"
#include "record/file/rotation.h"
#include "record/file/trailer.h"
#include "record/kernel_watch.h"
#include "record/lost_mappings.h"
#include "record/offcpu/waits.h"
#include "record/sample_sink.h"
#include "record/tasks/task_memory.h"
#include "unwind/unwind.h"

#include <stdatomic.h>

enum { QUEUE_BYTES = 128 << 20 };

struct batch {
    byte_vector records;
    uint64_t complete_until;
    uint64_t switch_at; /* if set, the batch has nothing else */
};

struct scribe {
    const struct record_settings *settings;
    const struct header *live;
    const struct sample_sink *sink; /* once started */
    struct channel batches;
    pthread_t thread;
    bool is_running;
    atomic_bool has_failed;
    atomic_uint_least64_t ends_at; /* later samples and switches are dropped */

    /* The thread's own while it runs. */
    struct header header;
    struct rotation rotation;
    struct error *failure;
    struct store *store;
    struct modules *modules;
    struct machine *machine;
    struct kernel_watch kernel;
    struct record_queue queue;
    struct marks marks;
    struct waits waits;
    struct sweep sweep;
    struct unwinder *unwinder;
    VECTOR(struct unwind_job) jobs;
    u64_vector chain;
    chain_frames frames;
    size_t deepest_kernel_chain;
    uint64_t unmeasured;
    bool lacks_mappings;
};

static const struct perf_event_attr *first_attr(const struct scribe *scribe)
{
    return &scribe->live->events.items[0]->attr;
}

static void queue_records(struct scribe *scribe, byte_vector *records)
{
    struct block *block = block_from_vector(records);
    for (struct cursor rest = cursor_over(block->content, false); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        const struct event *event = header_event_of(scribe->live, &record);
        if (event)
            record_queue_push(&scribe->queue,
                              (struct queued_record){record_time(&record, &event->attr),
                                                     record.whole.data, block,
                                                     (uint32_t)record.whole.size, event->index});
    }
    block_release(block);
}

static void write_whole(struct scribe *scribe, const struct record *record)
{
    if (!scribe->sink)
        pack_bytes(record_files_buffer(&scribe->rotation.files), record->whole.data,
                   record->whole.size);
}

static void add_branch_end(struct scribe *scribe, const struct unwind_job *job, uint64_t address)
{
    if (address >> 63)
        sampled_code_add(&scribe->rotation.sampled,
                         machine_locate_kernel(scribe->machine, address));
    else if (address)
        sampled_code_add(
            &scribe->rotation.sampled,
            machine_locate_user(scribe->machine, job->thread->process, address, job->sample.time));
}

/* The scribe's frames are the sample's. */
static void account_for(struct scribe *scribe, const struct unwind_job *job, enum stack_end end)
{
    const struct sample *sample = &job->sample;
    struct chain_frame own = chain_own_frame(scribe->machine, job->thread, sample);
    if (scribe->sink) {
        const char *comm = intern_get(&scribe->machine->comms, job->thread->comm);
        scribe->sink->on_sample(
            scribe->sink->context,
            &(struct live_sample){sample, job->thread, comm, own, &scribe->frames, end});
        return;
    }
    sampled_code_add(&scribe->rotation.sampled, own.location);
    vector_each(frame, &scribe->frames)
        sampled_code_add(&scribe->rotation.sampled, frame->location);
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct branch branch = sample_branch(sample, i);
        add_branch_end(scribe, job, branch.from);
        add_branch_end(scribe, job, branch.to);
    }
    struct sample_totals *totals = &scribe->rotation.files.totals;
    totals->first_time = totals->first_time ?: sample->time;
    totals->last_time = MAX(totals->last_time, sample->time);
    totals->samples++;
    totals->samples_by_end[end]++;
}

static void write_wait(void *context, const struct record *record, const struct event *event)
{
    struct scribe *scribe = context;
    struct unwind_job job;
    if (!unwind_job_init(&job, scribe->machine, record, event) ||
        !marks_is_measured(&scribe->marks, job.sample.pid, job.sample.tid))
        return;
    write_whole(scribe, record);
    account_for(
        scribe, &job,
        chain_resolve(scribe->machine, job.thread, job.sample.time, job.chain, &scribe->frames));
}

/* The live events with the indexes of the two kinds of wait only tell where a thread stopped. */
static enum stack_source source_of(const struct scribe *scribe, const struct event *event)
{
    if (!scribe->waits.blocked || event->index < scribe->waits.blocked->index)
        return STACK_OF_LAST_RUN;
    return event->index == scribe->waits.blocked->index ? STACK_OF_SWITCH : STACK_OF_PEEK;
}

static bool is_peek_without_registers(const struct scribe *scribe, const struct sample *sample)
{
    return !sample->ip && source_of(scribe, sample->event) == STACK_OF_PEEK;
}

static void write_sample(struct scribe *scribe, const struct unwind_job *job)
{
    const struct sample *sample = &job->sample;
    if (is_peek_without_registers(scribe, sample)) {
        waits_note_stack(&scribe->waits, STACK_OF_PEEK, sample, NULL);
        return;
    }
    struct cursor chain;
    enum stack_end end = unwinder_resolve(scribe->unwinder, scribe->machine, job,
                                          scribe->deepest_kernel_chain, &chain, &scribe->frames);
    scribe->chain.count = 0;
    vector_append(&scribe->chain, chain.at, cursor_left(&chain) / 8);
    /* Unwinding marks its own chains. */
    if (end != STACK_WHOLE && !is_context_marker(*vector_last(&scribe->chain)))
        chain_mark_end(&scribe->chain, end);
    enum stack_source source = source_of(scribe, sample->event);
    if (source != STACK_OF_LAST_RUN || scribe->waits.is_approximate)
        waits_note_stack(&scribe->waits, source, sample, &scribe->chain);
    if (source != STACK_OF_LAST_RUN)
        return;
    /* perf would add its own unwinding of a kept dump to ours, so there the chain stays the
     * kernel's. */
    if (scribe->settings->keeps_stack_dumps)
        write_whole(scribe, &job->record);
    else if (!scribe->sink)
        sample_rewrite(record_files_buffer(&scribe->rotation.files), &job->record, sample,
                       &scribe->chain, DROP_USER_STATE);
    account_for(scribe, job, end);
}

static void write_waiting_samples(struct scribe *scribe)
{
    unwinder_run(scribe->unwinder, scribe->jobs.items, scribe->jobs.count);
    vector_each(job, &scribe->jobs)
        write_sample(scribe, job);
    scribe->jobs.count = 0;
}

static void take_sample(struct scribe *scribe, const struct record *record,
                        const struct event *event)
{
    struct unwind_job *job = vector_reserve(&scribe->jobs, 1) + scribe->jobs.count;
    if (!unwind_job_init(job, scribe->machine, record, event))
        return;
    const struct sample *sample = &job->sample;
    job->was_unwound &= !is_peek_without_registers(scribe, sample);
    if (!scribe->marks.serial || source_of(scribe, event) != STACK_OF_LAST_RUN ||
        marks_is_measured(&scribe->marks, sample->pid, sample->tid))
        scribe->jobs.count++;
    else
        scribe->unmeasured++;
}

static void take_side_record(struct scribe *scribe, const struct record *record, uint64_t time)
{
    struct mark_record mark;
    bool turns_on_or_off = mark_decode(record, &mark) && mark.kind >= MARK_THREAD_ON;
    if (turns_on_or_off && mark.kind >= MARK_PROCESS_ON)
        waits_write_until(&scribe->waits, time);
    if (scribe->waits.blocked)
        waits_apply(&scribe->waits, record, record_origin(record, first_attr(scribe)));
    if (record_is_switch(record))
        return;
    machine_apply(scribe->machine, record, time);
    marks_apply(&scribe->marks, record);
    rotation_note(&scribe->rotation, record);
    if (!turns_on_or_off)
        write_whole(scribe, record);
    if (scribe->sink && record->type == PERF_RECORD_LOST)
        scribe->sink->on_lost(scribe->sink->context, lost_decode(record));
}

static void lose_mappings(struct scribe *scribe, uint64_t time)
{
    OWNED(vector) byte_vector records = {0};
    lost_mappings_unmap_all(scribe->machine, first_attr(scribe), time, &records);
    for (struct cursor rest = cursor_over((struct bytes){records.items, records.count}, false);
         cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_side_record(scribe, &record, time);
    }
    scribe->lacks_mappings = true;
}

static void take_other_record(struct scribe *scribe, const struct record *record, uint64_t time)
{
    struct mapping_record mapping;
    struct cursor body = record->body;
    if (record->type == RECORD_MAPPINGS_LOST) {
        lose_mappings(scribe, time);
    } else if (record->type == RECORD_MAPPINGS_FOUND) {
        describe_lost_side_records(&scribe->header, cursor_u64(&body));
        scribe->lacks_mappings = false;
    } else if (!scribe->lacks_mappings || !mapping_decode(record, &mapping) || mapping.in_kernel) {
        take_side_record(scribe, record, time);
    }
}

static bool is_peek(const struct scribe *scribe, const struct queued_record *queued)
{
    return source_of(scribe, scribe->live->events.items[queued->event_index]) == STACK_OF_PEEK;
}

static void write_until(struct scribe *scribe, uint64_t time)
{
    for (size_t i = 0, count = record_queue_take(&scribe->queue, time); i < count; i++) {
        const struct queued_record *queued = &scribe->queue.records.items[i];
        struct record record = queued_record_open(queued, false);
        if (queued->time > scribe->ends_at &&
            (record_is_switch(&record) || record.type == PERF_RECORD_SAMPLE) &&
            !is_peek(scribe, queued))
            continue;
        if (record.type == PERF_RECORD_SAMPLE) {
            take_sample(scribe, &record, scribe->live->events.items[queued->event_index]);
        } else {
            write_waiting_samples(scribe);
            take_other_record(scribe, &record, queued->time);
        }
    }
    write_waiting_samples(scribe);
    record_queue_drop_taken(&scribe->queue);
    if (scribe->sink)
        sweep_machine(&scribe->sweep, scribe->machine, time);
}

static struct error *advance(struct scribe *scribe, uint64_t time)
{
    for (uint64_t asked_for; rotation_take_switch(&scribe->rotation, time, &asked_for);) {
        write_until(scribe, asked_for);
        TRY(rotation_switch(&scribe->rotation, asked_for));
    }
    write_until(scribe, time);
    return scribe->sink || time == UINT64_MAX ? NULL : rotation_advance(&scribe->rotation, time);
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
        kernel_watch_start(&scribe->kernel, scribe->modules, first_attr(scribe),
                           scribe->header.sonde, &kernel_records);
    if (scribe->kernel.snapshots.count)
        scribe->rotation.kernel_table = scribe->kernel.snapshots.items[0];
    for (struct batch *batch; (batch = channel_receive(&scribe->batches)); free(batch)) {
        if (batch->switch_at)
            vector_push(&scribe->rotation.switch_times, batch->switch_at);
        if (scribe->failure || batch->switch_at) {
            vector_free(&batch->records);
            continue;
        }
        kernel_watch_poll(&scribe->kernel, &kernel_records);
        queue_records(scribe, &kernel_records);
        queue_records(scribe, &batch->records);
        scribe->failure = advance(scribe, batch->complete_until);
        scribe->has_failed = scribe->failure != NULL;
    }
    vector_free(&kernel_records);
    return NULL;
}

static void start_waits(struct scribe *scribe)
{
    size_t blocked = scribe->header.events.count - 2;
    scribe->waits = (struct waits){
        scribe->header.events.items[blocked], scribe->header.events.items[blocked + 1], write_wait,
        scribe, .is_approximate = attr_is_dummy(&scribe->live->events.items[blocked]->attr)};
    if (scribe->waits.is_approximate)
        json_put(scribe->header.sonde, "off_cpu_stacks", json_string("approximate"));
}

struct error *scribe_new(const struct record_settings *settings, const struct header *live,
                         struct scribe **result)
{
    OWNED(scribe_free) struct scribe *scribe = xcalloc(1, sizeof(*scribe));
    scribe->settings = settings;
    scribe->live = live;
    scribe->ends_at = UINT64_MAX;
    channel_init(&scribe->batches, QUEUE_BYTES);
    describe_events(&scribe->header, live, settings);
    describe_run(&scribe->header, settings);
    if (settings->off_cpu)
        start_waits(scribe);
    scribe->store =
        store_new(&(struct store_options){.is_offline = true,
                                          .fills_cache = !settings->sink,
                                          .hostname = scribe->header.hostname,
                                          .kernel_release = scribe->header.kernel_release});
    scribe->modules = modules_new(scribe->store, &scribe->header);
    scribe->machine = machine_new(scribe->modules);
    scribe->machine->is_recording = !settings->sink;
    scribe->rotation = (struct rotation){settings,
                                         first_attr(scribe),
                                         &scribe->header,
                                         scribe->machine,
                                         &scribe->marks,
                                         &scribe->waits,
                                         .jit_mutex = PTHREAD_MUTEX_INITIALIZER};
    if (!settings->sink)
        TRY(record_files_open(&scribe->rotation.files, settings, &scribe->header));
    /* Half of the cores at most: the program being measured needs them too. */
    scribe->unwinder = unwinder_new(scribe->header.arch, MAX(parallel_workers() / 2, 1));
    unwinder_read_live(scribe->unwinder, task_read_memory);
    scribe->deepest_kernel_chain =
        (size_t)MAX(file_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH), 1);
    scribe->thread = thread_start(run, scribe);
    scribe->is_running = true;
    *result = TAKE(scribe);
    return NULL;
}

struct error *scribe_begin(struct scribe *scribe)
{
    scribe->sink = scribe->settings->sink;
    if (!scribe->sink)
        return record_files_publish(&scribe->rotation.files);
    scribe->sink->on_start(scribe->sink->context, scribe->live);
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
    if (scribe->sink)
        scribe->sink->on_end(scribe->sink->context);
    rotation_cleanup(&scribe->rotation);
    channel_cleanup(&scribe->batches);
    vector_free(&scribe->frames);
    vector_free(&scribe->chain);
    vector_free(&scribe->jobs);
    unwinder_free(scribe->unwinder);
    sweep_cleanup(&scribe->sweep);
    waits_cleanup(&scribe->waits);
    marks_cleanup(&scribe->marks);
    record_queue_cleanup(&scribe->queue);
    machine_free(scribe->machine);
    modules_free(scribe->modules);
    kernel_watch_cleanup(&scribe->kernel);
    store_free(scribe->store);
    error_free(scribe->failure);
    header_cleanup(&scribe->header);
    free(scribe);
}

struct store *scribe_store(struct scribe *scribe)
{
    return scribe->store;
}

void scribe_note_jit(struct scribe *scribe, const struct mapping_record *mapping)
{
    LOCK_SCOPE(&scribe->rotation.jit_mutex);
    jit_files_note(&scribe->rotation.jit_files, mapping);
}

void scribe_forget_jit(struct scribe *scribe, int32_t pid)
{
    LOCK_SCOPE(&scribe->rotation.jit_mutex);
    jit_files_forget(&scribe->rotation.jit_files, pid);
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
    struct batch batch = {*records, complete_until, 0};
    *records = (byte_vector){0};
    channel_send(&scribe->batches, xmemdup(&batch, sizeof(batch)), batch.records.count);
}

void scribe_switch_at(struct scribe *scribe, uint64_t time)
{
    channel_send(&scribe->batches,
                 xmemdup(&(struct batch){.switch_at = time}, sizeof(struct batch)), 0);
}

void scribe_end_at(struct scribe *scribe, uint64_t time)
{
    scribe->ends_at = time;
}

static void describe_outcome(const struct scribe *scribe, const struct record_summary *summary)
{
    json_t *section = scribe->header.sonde;
    json_put(section, "end", run_end_to_json(summary->end));
    json_put(section, "inexact_region_calls", json_count(summary->losses.region_calls));
    /* The rest is of the whole run, so it would be untrue of a file that has only a part. */
    if (scribe->rotation.files.has_only_part)
        return;
    json_put(section, "skipped_periods", json_count(summary->losses.skipped_periods));
    json_put(section, "cpu_time", cpu_coverage_to_json(&summary->cpu_coverage));
}

struct error *scribe_finish(struct scribe *scribe, uint64_t ended_at,
                            struct record_summary *summary)
{
    scribe_submit(scribe, &(byte_vector){0}, UINT64_MAX);
    stop(scribe);
    if (scribe->sink)
        return TAKE(scribe->failure);
    describe_outcome(scribe, summary);
    if (!scribe->failure)
        scribe->failure = rotation_finish(&scribe->rotation, MIN(ended_at, scribe->ends_at));
    /* Only now, so that the cache does not take the last of the disk from the recording. */
    rotation_end(&scribe->rotation);
    TRY(TAKE(scribe->failure));
    summary->file = record_files_take_last(&scribe->rotation.files);
    summary->totals = scribe->rotation.files.totals;
    summary->file_size = scribe->rotation.files.finished_size;
    summary->unmeasured = scribe->unmeasured;
    return NULL;
}
