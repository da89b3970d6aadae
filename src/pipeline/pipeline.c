#include "pipeline/pipeline.h"

#include "perfdata/read_periods.h"
#include "perfdata/records/deferred.h"
#include "process/locate.h"

enum {
    MAX_WAITING_SAMPLES = 2048,
    PERF_MAX_WAIT_FRAMES = 32,
    PREFETCHED_RECORDS = 8,
    CACHE_LINE = 64
};

struct pipeline {
    struct pipeline_setup setup;
    bool checks_chains;             /* otherwise their writer has done so, or has unwound them */
    VECTOR(struct unwind_job) jobs; /* samples that wait to be unwound together */
    struct deferred_chains deferred;
    uint64_t damaged;

    /* A sample of a group's leader has the running totals of all members. */
    struct read_periods read_periods;
    u64_vector periods; /* of the members, for the samples that are not delivered yet, in order */
    size_t periods_used;
    u64_vector new_periods;

    /* The sample that is being delivered. */
    struct unwind_job *job;
    struct sample sample;
    struct stack lbr_stack;
    located_branches branches;
};

static const struct stack no_stack;
static const located_branches no_branches;

/* 0 if the event's chains are not to be checked. */
static size_t max_frames_of(const struct pipeline *pipeline, const struct event *event)
{
    if (pipeline->setup.max_kernel_frames || !pipeline->checks_chains)
        return pipeline->setup.max_kernel_frames;
    return event->attr.sample_max_stack
               ?: event->state == STATE_BLOCKED ? PERF_MAX_WAIT_FRAMES
                                                : PERF_MAX_STACK_DEPTH;
}

void pipeline_resolve_stack(struct pipeline *pipeline)
{
    struct sample *sample = &pipeline->sample;
    struct machine *machine = pipeline->setup.machine;
    if (sample->stack != &no_stack)
        return;
    if (attr_has_lbr_call_stack(&sample->event->attr) && sample_branch_count(sample->fields)) {
        branch_stack_as_calls(sample->fields, &pipeline->lbr_stack);
        stack_locate(machine, sample->thread, sample->time, &pipeline->lbr_stack);
        sample->stack = &pipeline->lbr_stack;
        sample->was_unwound = true;
        return;
    }
    size_t max_frames = max_frames_of(pipeline, sample->event);
    struct stack *stack =
        unwinder_resolve(pipeline->setup.unwinder, machine, pipeline->job, max_frames);
    if (stack->end == STACK_TOO_DEEP && max_frames == PERF_MAX_WAIT_FRAMES &&
        !pipeline->setup.max_kernel_frames)
        stack->end = STACK_WAIT_TOO_DEEP;
    sample->stack = stack;
}

static void describe_origin(const struct pipeline *pipeline, const struct thread *thread,
                            struct sample *sample)
{
    struct machine *machine = pipeline->setup.machine;
    sample->thread = thread;
    sample->comm = intern_get(&machine->comms, thread->comm);
    sample->region = marks_region(pipeline->setup.marks, sample->tid);
    sample->branches = &no_branches;
    frame_locate(machine, thread, sample->time, &sample->own);
}

void pipeline_complete(struct pipeline *pipeline, struct sample *sample, struct stack *stack)
{
    struct machine *machine = pipeline->setup.machine;
    describe_origin(pipeline,
                    machine_sampled_thread(machine, sample->pid, sample->tid,
                                           frame_in_user_space(&sample->own)),
                    sample);
    stack_locate(machine, sample->thread, sample->time, stack);
    sample->stack = stack;
}

/* The periods of a sample that was not selected are used up too. */
static void deliver_members(struct pipeline *pipeline, bool is_selected)
{
    const struct sink *sink = &pipeline->setup.sink;
    struct sample *sample = &pipeline->sample;
    for (size_t i = 0, count = sample_value_count(sample->fields); i < count; i++) {
        struct read_value read = sample_value(sample->fields, i);
        sample->period = pipeline->periods.items[pipeline->periods_used++];
        sample->event = header_event_by_id(pipeline->setup.header, read.id)
                            ?: count == 1 ? sample->fields->event
                                          : NULL;
        if (sample->event && sample->period && is_selected)
            sink->on_sample(sink->context, sample);
    }
    if (pipeline->periods_used == pipeline->periods.count)
        pipeline->periods_used = pipeline->periods.count = 0;
}

static void deliver(struct pipeline *pipeline, struct unwind_job *job)
{
    const struct pipeline_setup *setup = &pipeline->setup;
    const struct sample_record *fields = &job->sample;
    struct sample *sample = &pipeline->sample;
    pipeline->job = job;
    sample->event = fields->event;
    sample->time = fields->time;
    sample->period = fields->period;
    sample->pid = fields->pid;
    sample->tid = fields->tid;
    sample->cpu = fields->cpu;
    sample->own = sample_own_frame(fields);
    sample->stack = &no_stack;
    sample->was_unwound = job->was_unwound;
    sample->record = &job->record;
    sample->fields = fields;
    describe_origin(pipeline, job->thread, sample);
    bool is_selected = !setup->hooks.select || setup->hooks.select(setup->hooks.context, sample);
    if (is_selected && setup->sink.wants_stacks)
        pipeline_resolve_stack(pipeline);
    if (is_selected && setup->sink.wants_branches) {
        branch_stack_resolve(setup->branch_checker, setup->machine, job->thread, fields,
                             &pipeline->branches);
        sample->branches = &pipeline->branches;
    }
    if (cursor_left(&fields->read_values))
        deliver_members(pipeline, is_selected);
    else if (is_selected)
        setup->sink.on_sample(setup->sink.context, sample);
}

void pipeline_flush(struct pipeline *pipeline)
{
    if (!pipeline->jobs.count)
        return;
    unwinder_run(pipeline->setup.unwinder, pipeline->jobs.items, pipeline->jobs.count);
    vector_each(job, &pipeline->jobs)
        deliver(pipeline, job);
    pipeline->jobs.count = 0;
}

/* Its periods were taken when it came, since they depend on the order. */
static void take_joined(void *context, const struct record *record, const struct event *event,
                        struct bytes periods)
{
    struct pipeline *pipeline = context;
    pipeline_flush(pipeline);
    struct unwind_job job = {.record = *record};
    if (!sample_decode(record, event, &job.sample))
        return;
    unwind_job_init(&job, pipeline->setup.machine);
    job.was_unwound = false;
    vector_append(&pipeline->periods, periods.data, periods.size / sizeof(uint64_t));
    deliver(pipeline, &job);
}

/* False if the sample is to wait for the rest of its chain. */
static bool is_ready(struct pipeline *pipeline, const struct unwind_job *job)
{
    const struct pipeline_setup *setup = &pipeline->setup;
    u64_vector *periods = &pipeline->new_periods;
    periods->count = 0;
    if (cursor_left(&job->sample.read_values))
        read_periods_take(&pipeline->read_periods, setup->header, &job->sample, periods);
    if ((setup->sink.wants_stacks || setup->hooks.selects_by_callers) &&
        sample_deferred_cookie(&job->sample)) {
        deferred_hold(
            &pipeline->deferred, &job->record, &job->sample,
            (struct bytes){(const uint8_t *)periods->items, periods->count * sizeof(uint64_t)});
        return false;
    }
    if (periods->count)
        vector_append(&pipeline->periods, periods->items, periods->count);
    return true;
}

static void take_sample(struct pipeline *pipeline, const struct record *record,
                        const struct event *event)
{
    const struct pipeline_setup *setup = &pipeline->setup;
    struct unwind_job *job = vector_reserve(&pipeline->jobs, 1) + pipeline->jobs.count;
    job->record = *record;
    if (!sample_decode(record, event, &job->sample)) {
        pipeline->damaged++;
        return;
    }
    if (setup->machine)
        unwind_job_init(job, setup->machine);
    if ((setup->hooks.admit && !setup->hooks.admit(setup->hooks.context, &job->sample)) ||
        !setup->machine || !is_ready(pipeline, job))
        return;
    job->was_unwound &= setup->sink.wants_stacks;
    if (!job->was_unwound && !pipeline->jobs.count)
        deliver(pipeline, job);
    else if (++pipeline->jobs.count == MAX_WAITING_SAMPLES)
        pipeline_flush(pipeline);
}

static void take_sideband(struct pipeline *pipeline, const struct record *record,
                          const struct event *event, uint64_t time)
{
    const struct pipeline_setup *setup = &pipeline->setup;
    deferred_apply(&pipeline->deferred, record, event);
    read_periods_apply(&pipeline->read_periods, record);
    if (setup->sink.on_record || marks_are_changed_by(record->type) ||
        (setup->machine && machine_would_change(setup->machine, record)))
        pipeline_flush(pipeline);
    if (setup->machine)
        machine_apply(setup->machine, record, time);
    if (setup->marks)
        marks_apply(setup->marks, record);
    if (setup->hooks.inspect)
        setup->hooks.inspect(setup->hooks.context, record, event, time);
    if (setup->sink.on_record)
        setup->sink.on_record(setup->sink.context, record, event);
}

void pipeline_take(struct pipeline *pipeline, const struct record *record,
                   const struct event *event, uint64_t time)
{
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(pipeline, record, event);
    else
        take_sideband(pipeline, record, event, time);
}

void pipeline_read(struct pipeline *pipeline, struct reader *reader, progress_hook *progress)
{
    const struct header *header = pipeline->setup.header;
    const struct queued_record *records;
    for (size_t count; (count = reader_next(reader, &records));) {
        pipeline->checks_chains = header_has_unchecked_chains(header); /* a pipe tells this late */
        for (const struct queued_record *queued = records; queued < records + count; queued++) {
            if (records + count - queued > PREFETCHED_RECORDS) {
                __builtin_prefetch(queued[PREFETCHED_RECORDS].data);
                __builtin_prefetch(queued[PREFETCHED_RECORDS].data + CACHE_LINE);
            }
            struct record record = queued_record_open(queued, header->big_endian);
            pipeline_take(pipeline, &record, header->events.items[queued->event_index],
                          queued->time);
        }
        pipeline_flush(pipeline);
        uint64_t done, total;
        reader_progress(reader, &done, &total);
        if (progress)
            progress(done, total);
    }
    deferred_finish(&pipeline->deferred);
}

uint64_t pipeline_damaged_samples(const struct pipeline *pipeline)
{
    return pipeline->damaged;
}

struct pipeline *pipeline_new(const struct pipeline_setup *setup)
{
    struct pipeline *pipeline = xcalloc(1, sizeof(*pipeline));
    pipeline->setup = *setup;
    pipeline->deferred = (struct deferred_chains){.take = take_joined, .context = pipeline};
    return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    vector_free(&pipeline->jobs);
    vector_free(&pipeline->periods);
    vector_free(&pipeline->new_periods);
    vector_free(&pipeline->branches);
    stack_cleanup(&pipeline->lbr_stack);
    read_periods_cleanup(&pipeline->read_periods);
    free(pipeline);
}
