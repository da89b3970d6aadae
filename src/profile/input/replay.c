#include "profile/input/replay.h"

#include "base/notes.h"
#include "os/parallel.h"
#include "pipeline/prescan.h"
#include "profile/input/losses.h"
#include "profile/input/waiter.h"

struct player {
    struct recording *recording;
    const struct replay_options *options;
    struct filter *filter;
    struct pipeline *pipeline;
    VECTOR(struct map) waiter_verdicts; /* by module id, then offset */
    struct losses losses;
    uint64_t late, latest_time;
    uint64_t summed_wait_time;
};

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
static bool accepts_waiter(struct player *player, const struct sample *sample)
{
    if (!event_is_wait(sample->event) ||
        !(player->filter->objects.count || player->filter->symbols.count))
        return false;
    pipeline_resolve_stack(player->pipeline);
    vector_each(frame, &sample->stack->frames) {
        if (frame_in_kernel(frame))
            continue;
        if (filter_accepts(player->filter, sample, frame->location))
            return true;
        if (sample->event->state != STATE_BLOCKED || !is_only_waiting(player, frame->location))
            break;
    }
    return false;
}

static bool accepts_caller(struct player *player, const struct sample *sample)
{
    pipeline_resolve_stack(player->pipeline);
    vector_each(frame, &sample->stack->frames)
        if (filter_accepts(player->filter, sample, frame->location))
            return true;
    return false;
}

static bool is_of_group(const struct sample *sample)
{
    return cursor_left(&sample->fields->read_values);
}

/* Each part of a wait that lies in one of the filter's times is a sample of its own. */
static void pass_parts(const struct player *player, const struct sample *sample,
                       void (*take)(void *context, const struct sample *sample))
{
    void *context = player->options->sink.context;
    if (!filter_clips(player->filter, sample) || is_of_group(sample)) {
        take(context, sample);
        return;
    }
    uint64_t start = interval_start(sample->event, sample->time, sample->period);
    struct sample part = *sample;
    vector_each(window, &player->filter->windows) {
        uint64_t from = MAX(start, window->first), to = MIN(sample->time, window->last);
        if (from >= to)
            continue;
        part.time = to;
        part.period = to - from;
        take(context, &part);
    }
}

static bool passes_filter(void *context, const struct sample *sample)
{
    struct player *player = context;
    struct filter *filter = player->filter;
    if (!filter_has_in_scope(filter, sample, &player->recording->marks))
        return false;
    if (filter_accepts(filter, sample, sample->own.location) ||
        (filter->matches_callers ? accepts_caller : accepts_waiter)(player, sample))
        return true;
    if (player->options->on_hidden && !filter->has_relative_shares && !is_of_group(sample))
        pass_parts(player, sample, player->options->on_hidden);
    return false;
}

static void pass_filtered(void *context, const struct sample *sample)
{
    const struct player *player = context;
    pass_parts(player, sample, player->options->sink.on_sample);
}

static void pass_record(void *context, const struct record *record, const struct event *event)
{
    const struct sink *sink = &((const struct player *)context)->options->sink;
    sink->on_record(sink->context, record, event);
}

static void count_sample(struct recording_totals *totals, const struct sample_record *sample,
                         bool is_sum)
{
    uint64_t start =
        is_sum ? sample->time : interval_start(sample->event, sample->time, sample->period);
    totals->first_time =
        totals->samples || totals->first_time ? MIN(totals->first_time, start) : start;
    totals->last_time = MAX(totals->last_time, sample->time);
    totals->samples++;
    totals->period += sample->period;
    totals->branch_entries += sample_branch_count(sample);
    ++*vector_at(&totals->samples_by_event, sample->event->index);
}

static bool admit_sample(void *context, struct sample_record *sample)
{
    struct player *player = context;
    bool is_sum = sample_is_sum_of_waits(sample);
    if (is_sum) {
        player->summed_wait_time += sample->period;
        sample->time = player->latest_time;
    } else if (sample->time < SUMMED_WAITS_TIME) {
        player->latest_time = MAX(player->latest_time, sample->time);
    }
    count_sample(&player->recording->totals, sample, is_sum);
    return !is_sum || !player->filter || !player->filter->windows.count;
}

static void inspect_record(void *context, const struct record *record, const struct event *event,
                           uint64_t time)
{
    struct player *player = context;
    player->late += machine_is_changed_by(record->type) && time && time < player->latest_time;
    losses_take(&player->losses, player->recording, record, event);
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
    uint64_t damaged = pipeline_damaged_samples(player->pipeline);
    if (damaged)
        note_add(&recording->notes, "skipped %s damaged samples", text_of_count(damaged).text);
    if (player->late)
        note_add(&recording->notes,
                 "%s records of mappings or threads came too late to be put in order; samples just "
                 "after them may be misnamed",
                 text_of_count(player->late).text);
}

static struct pipeline *pipeline_for(struct player *player, struct unwinder *unwinder)
{
    struct recording *recording = player->recording;
    struct pipeline_setup setup = {
        .header = recording->header,
        .machine = recording->machine,
        .marks = &recording->marks,
        .branch_checker = &recording->branch_checker,
        .unwinder = unwinder,
        .hooks = {player, .admit = admit_sample, .inspect = inspect_record},
        .sink = player->options->sink,
    };
    if (player->filter) {
        setup.hooks.select = passes_filter;
        setup.hooks.selects_by_callers = player->filter->matches_callers;
        setup.sink.context = player;
        setup.sink.on_sample = pass_filtered;
        setup.sink.on_record = setup.sink.on_record ? pass_record : NULL;
    }
    return pipeline_new(&setup);
}

struct error *replay(struct recording *recording, const struct replay_options *options)
{
    struct player player = {
        recording, options,
        .filter = options->filter && filter_is_set(options->filter) ? options->filter : NULL};
    struct range span = {0};
    if (player.filter && player.filter->time_shares.count)
        span = prescan_time_span(recording->reader);
    if (options->wants_span && header_has_waits(recording->header))
        recording->totals.first_time = span.first ?: prescan_time_span(recording->reader).first;
    if (player.filter)
        TRY(filter_prepare(player.filter, recording->header, span));
    struct unwinder *unwinder = unwinder_new(recording->arch, parallel_workers());
    player.pipeline = pipeline_for(&player, unwinder);
    pipeline_read(player.pipeline, recording->reader, options->progress);
    finish(&player);
    pipeline_free(player.pipeline);
    unwinder_free(unwinder);
    vector_each(verdicts, &player.waiter_verdicts)
        map_cleanup(verdicts);
    vector_free(&player.waiter_verdicts);
    return reader_take_refusal(recording->reader);
}
