#include "record/writer/record_writer.h"

#include "base/pack.h"
#include "os/channel.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/parallel.h"
#include "perfdata/records/branch.h"
#include "perfdata/records/order.h"
#include "process/sweep.h"
#include "record/file/file_sink.h"
#include "record/file/trailer.h"
#include "record/writer/kernel_watch.h"
#include "record/writer/lost_mappings.h"
#include "record/offcpu/waits.h"
#include "record/writer/record_sink.h"
#include "record/tasks/task_memory.h"
#include "unwind/unwind.h"

#include <stdatomic.h>

enum { QUEUE_BYTES = 128 << 20 };

struct record_batch {
    byte_vector records;
    uint64_t complete_until;
    uint64_t switch_at; /* if set, the batch has nothing else */
};

struct record_writer {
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

static const struct perf_event_attr *first_attr(const struct record_writer *writer)
{
    return &writer->live->events.items[0]->attr;
}

static void queue_records(struct record_writer *writer, byte_vector *records)
{
    struct block *block = block_from_vector(records);
    for (struct cursor rest = cursor_over(block->content, false); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        const struct event *event = header_event_of(writer->live, &record);
        if (event)
            record_queue_push(&writer->queue,
                              (struct queued_record){record_time(&record, &event->attr),
                                                     record.whole.data, block,
                                                     (uint32_t)record.whole.size, event->index});
    }
    block_release(block);
}

static void write_whole(struct record_writer *writer, const struct record *record)
{
    if (!writer->sink)
        pack_bytes(record_files_buffer(&writer->rotation.files), record->whole.data,
                   record->whole.size);
}

static void add_branch_end(struct record_writer *writer, const struct unwind_job *job,
                           uint64_t address)
{
    if (address >> 63)
        sampled_code_add(&writer->rotation.sampled,
                         machine_locate_kernel(writer->machine, address));
    else if (address)
        sampled_code_add(
            &writer->rotation.sampled,
            machine_locate_user(writer->machine, job->thread->process, address, job->sample.time));
}

/* The record writer's frames are the sample's. */
static void account_for(struct record_writer *writer, const struct unwind_job *job,
                        enum stack_end end)
{
    const struct sample_record *sample = &job->sample;
    struct chain_frame own = chain_own_frame(writer->machine, job->thread, sample);
    if (writer->sink) {
        const char *comm = intern_get(&writer->machine->comms, job->thread->comm);
        writer->sink->on_sample(
            writer->sink->context,
            &(struct live_sample){sample, job->thread, comm, own, &writer->frames, end});
        return;
    }
    sampled_code_add(&writer->rotation.sampled, own.location);
    vector_each(frame, &writer->frames)
        sampled_code_add(&writer->rotation.sampled, frame->location);
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct branch branch = sample_branch(sample, i);
        add_branch_end(writer, job, branch.from);
        add_branch_end(writer, job, branch.to);
    }
    struct sample_totals *totals = &writer->rotation.files.totals;
    totals->first_time = totals->first_time ?: sample->time;
    totals->last_time = MAX(totals->last_time, sample->time);
    totals->samples++;
    totals->samples_by_end[end]++;
}

static void write_wait(void *context, const struct record *record, const struct event *event)
{
    struct record_writer *writer = context;
    struct unwind_job job;
    if (!unwind_job_init(&job, writer->machine, record, event) ||
        !marks_is_measured(&writer->marks, job.sample.pid, job.sample.tid))
        return;
    write_whole(writer, record);
    account_for(
        writer, &job,
        chain_resolve(writer->machine, job.thread, job.sample.time, job.chain, &writer->frames));
}

/* The live events with the indexes of the two kinds of wait only tell where a thread stopped. */
static enum stack_source source_of(const struct record_writer *writer, const struct event *event)
{
    if (!writer->waits.blocked || event->index < writer->waits.blocked->index)
        return STACK_OF_LAST_RUN;
    return event->index == writer->waits.blocked->index ? STACK_OF_SWITCH : STACK_OF_PEEK;
}

static bool is_peek_without_registers(const struct record_writer *writer,
                                      const struct sample_record *sample)
{
    return !sample->ip && source_of(writer, sample->event) == STACK_OF_PEEK;
}

static void write_sample(struct record_writer *writer, const struct unwind_job *job)
{
    const struct sample_record *sample = &job->sample;
    if (is_peek_without_registers(writer, sample)) {
        waits_note_stack(&writer->waits, STACK_OF_PEEK, sample, NULL);
        return;
    }
    struct cursor chain;
    enum stack_end end = unwinder_resolve(writer->unwinder, writer->machine, job,
                                          writer->deepest_kernel_chain, &chain, &writer->frames);
    writer->chain.count = 0;
    vector_append(&writer->chain, chain.at, cursor_left(&chain) / 8);
    /* Unwinding marks its own chains. */
    if (end != STACK_WHOLE && !is_context_marker(*vector_last(&writer->chain)))
        chain_mark_end(&writer->chain, end);
    enum stack_source source = source_of(writer, sample->event);
    if (source != STACK_OF_LAST_RUN || writer->waits.is_approximate)
        waits_note_stack(&writer->waits, source, sample, &writer->chain);
    if (source != STACK_OF_LAST_RUN)
        return;
    /* perf would add its own unwinding of a kept dump to ours, so there the chain stays the
     * kernel's. */
    if (writer->settings->keeps_stack_dumps)
        write_whole(writer, &job->record);
    else if (!writer->sink)
        sample_rewrite(record_files_buffer(&writer->rotation.files), &job->record, sample,
                       &writer->chain, DROP_USER_STATE);
    account_for(writer, job, end);
}

static void write_waiting_samples(struct record_writer *writer)
{
    unwinder_run(writer->unwinder, writer->jobs.items, writer->jobs.count);
    vector_each(job, &writer->jobs)
        write_sample(writer, job);
    writer->jobs.count = 0;
}

static void take_sample(struct record_writer *writer, const struct record *record,
                        const struct event *event)
{
    struct unwind_job *job = vector_reserve(&writer->jobs, 1) + writer->jobs.count;
    if (!unwind_job_init(job, writer->machine, record, event))
        return;
    const struct sample_record *sample = &job->sample;
    job->was_unwound &= !is_peek_without_registers(writer, sample);
    if (!writer->marks.serial || source_of(writer, event) != STACK_OF_LAST_RUN ||
        marks_is_measured(&writer->marks, sample->pid, sample->tid))
        writer->jobs.count++;
    else
        writer->unmeasured++;
}

static void take_side_record(struct record_writer *writer, const struct record *record,
                             uint64_t time)
{
    struct mark_record mark;
    bool turns_on_or_off = mark_decode(record, &mark) && mark.kind >= MARK_THREAD_ON;
    if (turns_on_or_off && mark.kind >= MARK_PROCESS_ON)
        waits_write_until(&writer->waits, time);
    if (writer->waits.blocked)
        waits_apply(&writer->waits, record, record_origin(record, first_attr(writer)));
    if (record_is_switch(record))
        return;
    machine_apply(writer->machine, record, time);
    marks_apply(&writer->marks, record);
    rotation_note(&writer->rotation, record);
    if (!turns_on_or_off)
        write_whole(writer, record);
    if (writer->sink && record->type == PERF_RECORD_LOST)
        writer->sink->on_lost(writer->sink->context, lost_decode(record));
}

static void lose_mappings(struct record_writer *writer, uint64_t time)
{
    OWNED(vector) byte_vector records = {0};
    lost_mappings_unmap_all(writer->machine, first_attr(writer), time, &records);
    for (struct cursor rest = cursor_over((struct bytes){records.items, records.count}, false);
         cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_side_record(writer, &record, time);
    }
    writer->lacks_mappings = true;
}

static void take_other_record(struct record_writer *writer, const struct record *record,
                              uint64_t time)
{
    struct mapping_record mapping;
    struct cursor body = record->body;
    if (record->type == RECORD_MAPPINGS_LOST) {
        lose_mappings(writer, time);
    } else if (record->type == RECORD_MAPPINGS_FOUND) {
        describe_lost_side_records(&writer->header, cursor_u64(&body));
        writer->lacks_mappings = false;
    } else if (!writer->lacks_mappings || !mapping_decode(record, &mapping) || mapping.in_kernel) {
        take_side_record(writer, record, time);
    }
}

static bool is_peek(const struct record_writer *writer, const struct queued_record *queued)
{
    return source_of(writer, writer->live->events.items[queued->event_index]) == STACK_OF_PEEK;
}

static void write_until(struct record_writer *writer, uint64_t time)
{
    for (size_t i = 0, count = record_queue_take(&writer->queue, time); i < count; i++) {
        const struct queued_record *queued = &writer->queue.records.items[i];
        struct record record = queued_record_open(queued, false);
        if (queued->time > writer->ends_at &&
            (record_is_switch(&record) || record.type == PERF_RECORD_SAMPLE) &&
            !is_peek(writer, queued))
            continue;
        if (record.type == PERF_RECORD_SAMPLE) {
            take_sample(writer, &record, writer->live->events.items[queued->event_index]);
        } else {
            write_waiting_samples(writer);
            take_other_record(writer, &record, queued->time);
        }
    }
    write_waiting_samples(writer);
    record_queue_drop_taken(&writer->queue);
    if (writer->sink)
        sweep_machine(&writer->sweep, writer->machine, time);
}

static struct error *advance(struct record_writer *writer, uint64_t time)
{
    for (uint64_t asked_for; rotation_take_switch(&writer->rotation, time, &asked_for);) {
        write_until(writer, asked_for);
        TRY(rotation_switch(&writer->rotation, asked_for));
    }
    write_until(writer, time);
    return writer->sink || time == UINT64_MAX ? NULL : rotation_advance(&writer->rotation, time);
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
    struct record_writer *writer = argument;
    byte_vector kernel_records = {0};
    if (samples_kernel(writer->live))
        kernel_watch_start(&writer->kernel, writer->modules, first_attr(writer),
                           writer->header.sonde, &kernel_records);
    if (writer->kernel.snapshots.count)
        writer->rotation.kernel_table = writer->kernel.snapshots.items[0];
    for (struct record_batch *batch; (batch = channel_receive(&writer->batches)); free(batch)) {
        if (batch->switch_at)
            vector_push(&writer->rotation.switch_times, batch->switch_at);
        if (writer->failure || batch->switch_at) {
            vector_free(&batch->records);
            continue;
        }
        kernel_watch_poll(&writer->kernel, &kernel_records);
        queue_records(writer, &kernel_records);
        queue_records(writer, &batch->records);
        writer->failure = advance(writer, batch->complete_until);
        writer->has_failed = writer->failure != NULL;
    }
    vector_free(&kernel_records);
    return NULL;
}

static void start_waits(struct record_writer *writer)
{
    const struct event *switches = header_find_event(writer->live, EVENT_SWITCH, STATE_RUNNING);
    writer->waits = (struct waits){header_find_event(&writer->header, EVENT_WAIT, STATE_BLOCKED),
                                   header_find_event(&writer->header, EVENT_WAIT, STATE_PREEMPTED),
                                   write_wait, writer, .is_approximate = !switches->has_stacks};
    if (writer->waits.is_approximate)
        json_put(writer->header.sonde, "off_cpu_stacks", json_string("approximate"));
}

struct error *record_writer_new(const struct record_settings *settings, const struct header *live,
                                struct record_writer **result)
{
    OWNED(record_writer_free) struct record_writer *writer = xcalloc(1, sizeof(*writer));
    writer->settings = settings;
    writer->live = live;
    writer->ends_at = UINT64_MAX;
    channel_init(&writer->batches, QUEUE_BYTES);
    describe_events(&writer->header, live, settings);
    describe_run(&writer->header, settings);
    if (settings->off_cpu)
        start_waits(writer);
    writer->store =
        store_new(&(struct store_options){.is_offline = true,
                                          .fills_cache = !settings->sink,
                                          .hostname = writer->header.hostname,
                                          .kernel_release = writer->header.kernel_release});
    writer->modules = modules_new(writer->store, &writer->header);
    writer->machine = machine_new(writer->modules);
    writer->machine->is_recording = !settings->sink;
    writer->rotation = (struct rotation){settings,
                                         first_attr(writer),
                                         &writer->header,
                                         writer->machine,
                                         &writer->marks,
                                         &writer->waits,
                                         .jit_mutex = PTHREAD_MUTEX_INITIALIZER};
    if (!settings->sink)
        TRY(record_files_open(&writer->rotation.files, settings, &writer->header));
    /* Half of the cores at most: the program being measured needs them too. */
    writer->unwinder = unwinder_new(writer->header.arch, MAX(parallel_workers() / 2, 1));
    unwinder_read_live(writer->unwinder, task_read_memory);
    writer->deepest_kernel_chain =
        (size_t)MAX(file_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH), 1);
    writer->thread = thread_start(run, writer);
    writer->is_running = true;
    *result = TAKE(writer);
    return NULL;
}

struct error *record_writer_begin(struct record_writer *writer)
{
    writer->sink = writer->settings->sink;
    if (!writer->sink)
        return record_files_publish(&writer->rotation.files);
    writer->sink->on_start(writer->sink->context, writer->live);
    return NULL;
}

static void stop(struct record_writer *writer)
{
    channel_close(&writer->batches);
    if (writer->is_running)
        pthread_join(writer->thread, NULL);
    writer->is_running = false;
}

void record_writer_free(struct record_writer *writer)
{
    if (!writer)
        return;
    stop(writer);
    if (writer->sink)
        writer->sink->on_end(writer->sink->context);
    rotation_cleanup(&writer->rotation);
    channel_cleanup(&writer->batches);
    vector_free(&writer->frames);
    vector_free(&writer->chain);
    vector_free(&writer->jobs);
    unwinder_free(writer->unwinder);
    sweep_cleanup(&writer->sweep);
    waits_cleanup(&writer->waits);
    marks_cleanup(&writer->marks);
    record_queue_cleanup(&writer->queue);
    machine_free(writer->machine);
    modules_free(writer->modules);
    kernel_watch_cleanup(&writer->kernel);
    store_free(writer->store);
    error_free(writer->failure);
    header_cleanup(&writer->header);
    free(writer);
}

struct store *record_writer_store(struct record_writer *writer)
{
    return writer->store;
}

void record_writer_note_jit(struct record_writer *writer, const struct mapping_record *mapping)
{
    LOCK_SCOPE(&writer->rotation.jit_mutex);
    jit_files_note(&writer->rotation.jit_files, mapping);
}

void record_writer_forget_jit(struct record_writer *writer, int32_t pid)
{
    LOCK_SCOPE(&writer->rotation.jit_mutex);
    jit_files_forget(&writer->rotation.jit_files, pid);
}

bool record_writer_is_behind(struct record_writer *writer)
{
    return channel_is_full(&writer->batches);
}

bool record_writer_has_failed(const struct record_writer *writer)
{
    return writer->has_failed;
}

void record_writer_submit(struct record_writer *writer, byte_vector *records,
                          uint64_t complete_until)
{
    struct record_batch batch = {*records, complete_until, 0};
    *records = (byte_vector){0};
    channel_send(&writer->batches, xmemdup(&batch, sizeof(batch)), batch.records.count);
}

void record_writer_switch_at(struct record_writer *writer, uint64_t time)
{
    channel_send(&writer->batches,
                 xmemdup(&(struct record_batch){.switch_at = time}, sizeof(struct record_batch)),
                 0);
}

void record_writer_end_at(struct record_writer *writer, uint64_t time)
{
    writer->ends_at = time;
}

static void describe_outcome(const struct record_writer *writer,
                             const struct record_summary *summary)
{
    json_t *section = writer->header.sonde;
    json_put(section, "end", run_end_to_json(summary->end));
    json_put(section, "inexact_region_calls", json_count(summary->losses.region_calls));
    /* The rest is of the whole run, so it would be untrue of a file that has only a part. */
    if (writer->rotation.files.has_only_part)
        return;
    json_put(section, "skipped_periods", json_count(summary->losses.skipped_periods));
    json_put(section, "cpu_time", cpu_coverage_to_json(&summary->cpu_coverage));
}

struct error *record_writer_finish(struct record_writer *writer, uint64_t ended_at,
                                   struct record_summary *summary)
{
    record_writer_submit(writer, &(byte_vector){0}, UINT64_MAX);
    stop(writer);
    if (writer->sink)
        return TAKE(writer->failure);
    describe_outcome(writer, summary);
    if (!writer->failure)
        writer->failure = rotation_finish(&writer->rotation, MIN(ended_at, writer->ends_at));
    /* Only now, so that the cache does not take the last of the disk from the recording. */
    rotation_end(&writer->rotation);
    TRY(TAKE(writer->failure));
    summary->file = record_files_take_last(&writer->rotation.files);
    summary->totals = writer->rotation.files.totals;
    summary->file_size = writer->rotation.files.finished_size;
    summary->unmeasured = writer->unmeasured;
    return NULL;
}
