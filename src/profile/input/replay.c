#include "profile/input/replay.h"

#include "base/notes.h"
#include "os/parallel.h"
#include "perfdata/read_periods.h"
#include "perfdata/records/deferred.h"
#include "profile/input/losses.h"
#include "pipeline/time_span.h"
#include "profile/input/waiter.h"
#include "unwind/unwind.h"

enum { MAX_WAITING_SAMPLES = 2048, PERF_MAX_WAIT_FRAMES = 32 };

struct player {
    struct recording *recording;
    const struct replay_options *options;
    struct filter *filter;
    struct unwinder *unwinder;
    bool checks_chains;
    VECTOR(struct unwind_job) jobs; /* samples that wait to be unwound together */
    chain_frames frames;
    bool has_frames; /* of the sample being delivered, which the filter may have needed */
    placed_branches branches;
    u64_vector lbr_chain;
    VECTOR(struct map) waiter_verdicts; /* by module id, then offset */
    struct deferred_chains deferred;
    struct read_periods read_periods;
    u64_vector periods; /* of the read values of the samples that are not delivered yet, in order */
    size_t periods_used;
    u64_vector new_periods;
    struct losses losses;
    uint64_t damaged, late, latest_time;
    uint64_t summed_wait_time;
};

static void deliver_counters(struct player *player, struct replayed_sample *replayed)
{
    for (size_t i = 0, count = sample_value_count(replayed->sample); i < count; i++) {
        struct read_value read = sample_value(replayed->sample, i);
        replayed->period = player->periods.items[player->periods_used++];
        replayed->event = header_event_by_id(player->recording->header, read.id)
                              ?: count == 1 ? replayed->sample->event
                                            : NULL;
        if (replayed->event && replayed->period && replayed->frames)
            player->options->on_sample(player->options->context, replayed);
    }
    if (player->periods_used == player->periods.count)
        player->periods_used = player->periods.count = 0;
}

/* Sonde has checked its own chains. Other tools, and `perf inject`, may have unwound theirs. */
static bool has_unchecked_chains(const struct header *header)
{
    vector_each(word, &header->command_line)
        if (text_starts(*word, "dwarf") || text_starts(*word, "--call-graph=dwarf"))
            return false;
    return header->tool_version && !header->sonde;
}

static size_t max_frames_of(const struct event *event)
{
    return event->attr.sample_max_stack
               ?: event->state == STATE_BLOCKED ? PERF_MAX_WAIT_FRAMES
                                                : PERF_MAX_STACK_DEPTH;
}

static void resolve_stack(struct player *player, const struct unwind_job *job,
                          struct replayed_sample *replayed)
{
    if (player->has_frames)
        return;
    player->has_frames = true;
    struct machine *machine = player->recording->machine;
    struct cursor chain;
    if (attr_has_lbr_call_stack(&job->sample.event->attr) && sample_branch_count(&job->sample)) {
        branch_stack_as_chain(&job->sample, &player->lbr_chain);
        chain = chain_cursor(player->lbr_chain.items, player->lbr_chain.count);
        replayed->was_unwound = true;
        replayed->end =
            chain_resolve(machine, job->thread, job->sample.time, chain, &player->frames);
        return;
    }
    size_t max_frames = player->checks_chains ? max_frames_of(job->sample.event) : 0;
    replayed->end =
        unwinder_resolve(player->unwinder, machine, job, max_frames, &chain, &player->frames);
    if (replayed->end == STACK_TOO_DEEP && max_frames == PERF_MAX_WAIT_FRAMES)
        replayed->end = STACK_WAIT_TOO_DEEP;
}

static bool is_only_waiting(struct player *player, struct location location)
{
    enum { OWN_CODE = 1, ONLY_WAITS };
    uint32_t *verdict =
        map_slot(vector_at(&player->waiter_verdicts, location.module->id), location.offset);
    if (!*verdict) {
        struct symbol symbol = location_symbol(location);
        *verdict = waits_for_its_caller(location.module, &symbol) ? ONLY_WAITS : OWN_CODE;
    }
    return *verdict == ONLY_WAITS;
}

/*
 * A wait is taken in the scheduler, but belongs as much to the user code that waited. If the thread
 * blocked, that reaches through the C library to the program's own function.
 */
static bool accepts_waiter(struct player *player, const struct unwind_job *job,
                           struct replayed_sample *replayed)
{
    enum thread_state state = replayed->event->state;
    if (state == STATE_RUNNING || !(player->filter->objects.count || player->filter->symbols.count))
        return false;
    resolve_stack(player, job, replayed);
    vector_each(frame, &player->frames) {
        if (frame->in_kernel)
            continue;
        if (filter_accepts(player->filter, replayed->sample, replayed->comm, frame->location))
            return true;
        if (state != STATE_BLOCKED || !is_only_waiting(player, frame->location))
            break;
    }
    return false;
}

static bool accepts_caller(struct player *player, const struct unwind_job *job,
                           struct replayed_sample *replayed)
{
    resolve_stack(player, job, replayed);
    vector_each(frame, &player->frames)
        if (filter_accepts(player->filter, replayed->sample, replayed->comm, frame->location))
            return true;
    return false;
}

static bool passes_filter(struct player *player, const struct unwind_job *job,
                          struct replayed_sample *replayed)
{
    if (!player->filter)
        return true;
    if (!filter_has_in_scope(player->filter, replayed->sample, &player->recording->marks,
                             replayed->region))
        return false;
    if (filter_accepts(player->filter, replayed->sample, replayed->comm, replayed->own.location) ||
        (player->filter->matches_callers ? accepts_caller : accepts_waiter)(player, job, replayed))
        return true;
    if (player->options->on_hidden && !player->filter->has_relative_shares &&
        !cursor_left(&replayed->sample->read_values))
        player->options->on_hidden(player->options->context, replayed);
    return false;
}

static void deliver_as_is(struct player *player, const struct unwind_job *job)
{
    struct machine *machine = player->recording->machine;
    const struct marks *marks = &player->recording->marks;
    const struct sample_record *sample = &job->sample;
    struct replayed_sample replayed = {
        .record = &job->record,
        .sample = sample,
        .event = sample->event,
        .period = sample->period,
        .thread = job->thread,
        .comm = intern_get(&machine->comms, job->thread->comm),
        .own = chain_own_frame(machine, job->thread, sample),
        .was_unwound = job->was_unwound,
        .region = marks_region(marks, sample->tid),
    };
    player->has_frames = false;
    if (passes_filter(player, job, &replayed)) {
        replayed.frames = &player->frames;
        replayed.branches = &player->branches;
        if (player->options->wants_stacks)
            resolve_stack(player, job, &replayed);
        if (player->options->wants_branches)
            branch_stack_resolve(&player->recording->branch_checker, machine, job->thread, sample,
                                 &player->branches);
    }
    if (cursor_left(&sample->read_values))
        deliver_counters(player,
                         &replayed); /* also when filtered out, to keep the differences right */
    else if (replayed.frames)
        player->options->on_sample(player->options->context, &replayed);
}

/* Each part of a wait that lies in one of the filter's times is a sample of its own. */
static void deliver_clipped(struct player *player, const struct unwind_job *job)
{
    uint64_t start = sample_start_time(&job->sample), end = job->sample.time;
    struct unwind_job part = *job;
    vector_each(window, &player->filter->windows) {
        uint64_t from = MAX(start, window->first), to = MIN(end, window->last);
        if (from >= to)
            continue;
        part.sample.time = to;
        part.sample.period = to - from;
        deliver_as_is(player, &part);
    }
}

static void deliver(struct player *player, const struct unwind_job *job)
{
    if (player->filter && filter_clips(player->filter, &job->sample) &&
        !cursor_left(&job->sample.read_values))
        deliver_clipped(player, job);
    else
        deliver_as_is(player, job);
}

static void deliver_waiting(struct player *player)
{
    unwinder_run(player->unwinder, player->jobs.items, player->jobs.count);
    vector_each(job, &player->jobs)
        deliver(player, job);
    player->jobs.count = 0;
}

static void count_sample(struct recording_totals *totals, const struct sample_record *sample,
                         bool is_sum)
{
    uint64_t start = is_sum ? sample->time : sample_start_time(sample);
    totals->first_time =
        totals->samples || totals->first_time ? MIN(totals->first_time, start) : start;
    totals->last_time = MAX(totals->last_time, sample->time);
    totals->samples++;
    totals->period += sample->period;
    totals->branch_entries += sample_branch_count(sample);
    ++*vector_at(&totals->samples_by_event, sample->event->index);
}

/* Its periods were taken when it came, since they depend on the order. */
static void take_joined(void *context, const struct record *record, const struct event *event,
                        struct bytes periods)
{
    struct player *player = context;
    deliver_waiting(player);
    struct unwind_job job;
    if (!unwind_job_init(&job, player->recording->machine, record, event))
        return;
    job.was_unwound = false;
    vector_append(&player->periods, periods.data, periods.size / sizeof(uint64_t));
    deliver(player, &job);
}

/* False if the sample is to wait for the rest of its chain. */
static bool is_ready(struct player *player, const struct unwind_job *job)
{
    u64_vector *periods = &player->new_periods;
    periods->count = 0;
    if (cursor_left(&job->sample.read_values))
        read_periods_take(&player->read_periods, player->recording->header, &job->sample, periods);
    bool needs_chain =
        player->options->wants_stacks || (player->filter && player->filter->matches_callers);
    if (needs_chain && sample_deferred_cookie(&job->sample)) {
        deferred_hold(
            &player->deferred, &job->record, &job->sample,
            (struct bytes){(const uint8_t *)periods->items, periods->count * sizeof(uint64_t)});
        return false;
    }
    if (periods->count)
        vector_append(&player->periods, periods->items, periods->count);
    return true;
}

static void take_sample(struct player *player, const struct record *record,
                        const struct event *event)
{
    struct unwind_job *job = vector_reserve(&player->jobs, 1) + player->jobs.count;
    if (!unwind_job_init(job, player->recording->machine, record, event)) {
        player->damaged++;
        return;
    }
    bool is_sum = sample_is_sum_of_waits(&job->sample);
    if (is_sum) {
        player->summed_wait_time += job->sample.period;
        job->sample.time = player->latest_time;
    }
    count_sample(&player->recording->totals, &job->sample, is_sum);
    if ((is_sum && player->filter && player->filter->windows.count) || !is_ready(player, job))
        return;
    job->was_unwound &= player->options->wants_stacks;
    if (!job->was_unwound && !player->jobs.count)
        deliver(player, job);
    else if (++player->jobs.count == MAX_WAITING_SAMPLES)
        deliver_waiting(player);
}

static void take_record(struct player *player, const struct queued_record *queued)
{
    struct recording *recording = player->recording;
    struct record record = queued_record_open(queued, recording->header->big_endian);
    const struct event *event = recording->header->events.items[queued->event_index];
    if (record.type == PERF_RECORD_SAMPLE) {
        if (queued->time < SUMMED_WAITS_TIME)
            player->latest_time = MAX(player->latest_time, queued->time);
        take_sample(player, &record, event);
        return;
    }
    deferred_apply(&player->deferred, &record, event);
    read_periods_apply(&player->read_periods, &record);
    if (machine_is_changed_by(record.type) || record.type == PERF_RECORD_CGROUP ||
        player->options->on_record)
        deliver_waiting(player);
    machine_apply(recording->machine, &record, queued->time);
    marks_apply(&recording->marks, &record);
    player->late +=
        machine_is_changed_by(record.type) && queued->time && queued->time < player->latest_time;
    losses_take(&player->losses, recording, &record, event);
    if (player->options->on_record)
        player->options->on_record(player->options->context, &record, event);
}

static void note_summed_waits(const struct player *player)
{
    bool is_left_out = player->filter && player->filter->windows.count;
    if (player->summed_wait_time && (is_left_out || player->options->wants_span))
        note_add(&player->recording->notes,
                 "perf stored %s of waits only as sums, with no times, so %s; `perf record "
                 "--off-cpu-thresh 0` and `sonde record --off-cpu` keep each wait",
                 text_of_duration((double)player->summed_wait_time).text,
                 is_left_out ? "--time leaves them out" : "a timeline shows them at its end");
}

static void finish(struct player *player)
{
    struct recording *recording = player->recording;
    vector_at(&recording->totals.samples_by_event, recording->header->events.count - 1);

    vector_each(note, reader_notes(recording->reader))
        note_add(&recording->notes, "%s", *note);
    losses_finish(&player->losses, recording);
    if (player->filter && player->filter->regions.count && !recording->marks.regions.count)
        note_add(&recording->notes,
                 "the recording has no regions; a program marks them with <sonde/region.h>, and "
                 "behind a wrapper needs `record --regions`");
    note_summed_waits(player);
    if (player->damaged)
        note_add(&recording->notes, "skipped %s damaged samples",
                 text_of_count(player->damaged).text);
    if (player->late)
        note_add(&recording->notes,
                 "%s records of mappings or threads came too late to be put in order; samples just "
                 "after them may be misnamed",
                 text_of_count(player->late).text);
}

struct error *replay(struct recording *recording, const struct replay_options *options)
{
    struct player player = {
        recording, options,
        .filter = options->filter && filter_is_set(options->filter) ? options->filter : NULL};
    player.deferred = (struct deferred_chains){.take = take_joined, .context = &player};
    struct range span = {0};
    if (player.filter && player.filter->time_shares.count)
        span = recording_time_span(recording->reader);
    if (options->wants_span && header_has_waits(recording->header))
        recording->totals.first_time = span.first ?: recording_time_span(recording->reader).first;
    if (player.filter)
        TRY(filter_prepare(player.filter, recording->header, span));
    player.unwinder = unwinder_new(recording->arch, parallel_workers());
    const struct queued_record *records;
    for (size_t count; (count = reader_next(recording->reader, &records));) {
        player.checks_chains = has_unchecked_chains(recording->header); /* a pipe tells this late */
        for (size_t i = 0; i < count; i++)
            take_record(&player, &records[i]);
        deliver_waiting(&player);
        uint64_t done, total;
        reader_progress(recording->reader, &done, &total);
        if (options->progress)
            options->progress(done, total);
    }
    deferred_finish(&player.deferred);
    finish(&player);
    unwinder_free(player.unwinder);
    vector_free(&player.jobs);
    vector_free(&player.frames);
    vector_free(&player.branches);
    vector_free(&player.lbr_chain);
    vector_each(verdicts, &player.waiter_verdicts)
        map_cleanup(verdicts);
    vector_free(&player.waiter_verdicts);
    vector_free(&player.periods);
    vector_free(&player.new_periods);
    read_periods_cleanup(&player.read_periods);
    return reader_take_refusal(recording->reader);
}
