#include "record/samplers/perf/ring_reader.h"

#include "base/pack.h"
#include "os/clock.h"
#include "os/host.h"
#include "os/promptness.h"
#include "record/writer/lost_mappings.h"
#include "record/writer/mapped_files.h"
#include "record/offcpu/waits.h"
#include "record/samplers/ptrace/ptrace_sampler.h"

#include <poll.h>

enum { BATCH_BYTES = 512 << 10, MAX_BACKLOG_BYTES = 32 << 20 };
/* Identifying one mapping may copy its file, and the rings must not fill up meanwhile. */
#define DRAIN_INTERVAL (NS_PER_MS / 2)
#define MAX_WAIT (100 * NS_PER_MS)
#define BATCH_INTERVAL (50 * NS_PER_MS)
/* How long after its timestamp a record may still be on its way into a ring. */
#define RECORD_DELAY (10 * NS_PER_MS)

void ring_reader_start(struct ring_reader *reader, const struct record_settings *settings,
                       struct event_set *sampler, struct ptrace_sampler *ptrace,
                       struct record_writer *writer)
{
    *reader = (struct ring_reader){sampler, ptrace, writer, .scratch = xmalloc(UINT16_MAX),
                                   .marks_mutex = PTHREAD_MUTEX_INITIALIZER};
    reader->started_at = clock_ns(CLOCK_BOOTTIME);
    reader->follows_tasks = !settings->targets.is_system_wide;
    reader->whole_cpus = (struct whole_cpus){
        sampler, .is_possible = whole_cpus_could_serve(&settings->targets, &sampler->plan)};
    reader->clock = header_find_event(&sampler->live, EVENT_CPU_TIME, STATE_RUNNING);
    if (settings->off_cpu && settings->stacks != STACKS_NONE) {
        reader->peeker.event = header_find_event(&sampler->live, EVENT_PEEK, STATE_RUNNING);
        reader->peeks_at_every_wait =
            !header_find_event(&sampler->live, EVENT_SWITCH, STATE_RUNNING)->has_stacks;
    }
    OWNED(elf_file_close) struct elf_file *vdso = NULL;
    if (succeeded(elf_file_from_image("[vdso]", host_vdso(), &vdso)) && vdso)
        reader->vdso = vdso->build_id;
    ask_for_prompt_wakeups();
}

void ring_reader_take_mark(void *context, const struct mark_record *mark, uint64_t time)
{
    struct ring_reader *reader = context;
    LOCK_SCOPE(&reader->marks_mutex);
    struct record_origin origin = {mark->pid, mark->tid, .time = MAX(time, reader->complete_until)};
    mark_encode(&reader->marks, mark, ring_reader_attr(reader), &origin);
}

void ring_reader_identify(struct ring_reader *reader, struct mapping_record *mapping)
{
    mapping_identify(reader->writer, &reader->vdso, mapping, 0);
}

static void copy_record(const struct ring_reader *reader, const struct record *record,
                        byte_vector *out)
{
    pack_bytes(out, record->whole.data, record->whole.size);
    event_set_fix_id(reader->sampler, out->items + out->count - record->whole.size,
                     record->whole.size);
}

static bool is_during(const struct reread *reread, int32_t pid, uint64_t time)
{
    return pid == reread->pid && time >= reread->from && time < reread->until;
}

static void take_sample(struct ring_reader *reader, const struct record *record, bool drops_samples)
{
    struct sample_record sample;
    const struct event *event = event_set_event_of(reader->sampler, record);
    if (!event || !sample_decode(record, event, &sample)) {
        reader->unreported_drops++;
        return;
    }
    if (!whole_cpus_accepts(&reader->whole_cpus, &reader->family, &sample))
        return;
    /* Its birth may be among the lost records. */
    if (reader->lacks_mappings && reader->follows_tasks && sample.tid > 0)
        family_add(&reader->family, sample.pid, sample.tid, sample.time);
    if (reader->reread.has_changed && is_during(&reader->reread, sample.pid, sample.time))
        return;
    if (drops_samples) {
        reader->unreported_drops++;
        return;
    }
    if (reader->peeks_at_every_wait)
        peeker_note_sample(&reader->peeker, &sample);
    reader->sampled_time += event == reader->clock ? sample.period : 0;
    size_t begin = reader->batch.count;
    sample_copy_trimmed(&reader->batch, record, &sample);
    event_set_fix_id(reader->sampler, reader->batch.items + begin, reader->batch.count - begin);
}

static void take_record(struct ring_reader *reader, const struct record *record, bool drops_samples)
{
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(reader, record, drops_samples);
        return;
    }
    struct task_record task;
    struct record_origin origin = record_origin(record, ring_reader_attr(reader));
    if (reader->follows_tasks)
        family_note(&reader->family, record, origin);
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task) && task.pid == task.tid) {
        record_writer_forget_jit(reader->writer, task.pid);
        pid_filter_allow(&reader->whole_cpus.filter, task.pid);
    }
    bool is_exit = record->type == PERF_RECORD_EXIT;
    if (reader->peeks_at_every_wait && (is_exit || record->type == PERF_RECORD_FORK) &&
        task_decode(record, &task))
        peeker_note_task(&reader->peeker, &task, is_exit);
    if (reader->peeks_at_every_wait && record_is_switch(record))
        peeker_note_switch(&reader->peeker, record, origin);
    reader->losses.in_rings += record->type == PERF_RECORD_LOST ? lost_decode(record) : 0;
    reader->losses.throttles += record->type == PERF_RECORD_THROTTLE;
    bool is_mapping = record->type == PERF_RECORD_MMAP2;
    reader->reread.has_changed |= is_mapping && is_during(&reader->reread, origin.pid, origin.time);
    copy_record(reader, record, is_mapping ? &reader->backlog : &reader->batch);
}

/* `time` is that of the last record before the ring was full. */
static void suspect_side_loss(struct ring_reader *reader, uint64_t time)
{
    uint64_t counted = event_set_lost(reader->sampler, USE_SIDEBAND);
    if (event_set_counts_losses(reader->sampler) && counted <= reader->losses.side_records)
        return;
    reader->losses.side_records = MAX(reader->losses.side_records, counted);
    /* Each ring tells of its own loss, and the earliest counts. */
    lost_mappings_encode(&reader->batch, RECORD_MAPPINGS_LOST, 0, ring_reader_attr(reader),
                         MAX(time, reader->found_mappings_at + 1));
    reader->lacks_mappings = true;
}

static void drain_side_rings(struct ring_reader *reader)
{
    const struct ring_set *set = &reader->sampler->rings;
    uint64_t first_suspect = UINT64_MAX;
    for (size_t i = set->first_side; i < set->rings.count; i++) {
        struct ring *ring = &set->rings.items[i];
        for (struct record record; ring_next(ring, reader->scratch, &record);) {
            if (ring->full_from && ring->tail >= ring->full_from) {
                first_suspect = MIN(first_suspect, record_time(&record, ring_reader_attr(reader)));
                ring->full_from = 0;
            }
            if (record.type == PERF_RECORD_LOST)
                reader->side_losses_in_rings += lost_decode(&record);
            else
                take_record(reader, &record, false);
        }
    }
    if (first_suspect != UINT64_MAX)
        suspect_side_loss(reader, first_suspect);
}

/* The side rings go first, so that a sample's thread is known by then. */
static void drain_rings(struct ring_reader *reader)
{
    const struct ring_set *set = &reader->sampler->rings;
    bool drops_samples = record_writer_is_behind(reader->writer);
    reader->drained_at = clock_ns(CLOCK_MONOTONIC);
    vector_each(ring, &set->rings)
        ring_begin(ring);
    drain_side_rings(reader);
    for (size_t i = 0; i < set->first_side; i++)
        for (struct record record; ring_next(&set->rings.items[i], reader->scratch, &record);)
            take_record(reader, &record, drops_samples);
}

static struct cursor records_of(const byte_vector *records)
{
    return cursor_over((struct bytes){records->items, records->count}, false);
}

static void take_from_ptrace(struct ring_reader *reader)
{
    bool drops_samples = record_writer_is_behind(reader->writer);
    OWNED(vector) byte_vector records = {0};
    ptrace_sampler_take(reader->ptrace, &records);
    for (struct cursor rest = records_of(&records); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_record(reader, &record, drops_samples);
    }
}

static void take_mapping(struct ring_reader *reader, const struct record *record)
{
    struct mapping_record mapping;
    struct record_origin origin = record_origin(record, ring_reader_attr(reader));
    if (mapping_decode(record, &mapping) &&
        mapping_identify(reader->writer, &reader->vdso, &mapping, origin.time))
        mapping_encode(&reader->batch, &mapping, ring_reader_attr(reader), &origin);
    else
        pack_bytes(&reader->batch, record->whole.data, record->whole.size);
}

void ring_reader_empty_rings(struct ring_reader *reader)
{
    vector_reserve(&reader->batch, reader->batch.count ? 0 : 2 * BATCH_BYTES);
    drain_rings(reader);
    if (reader->ptrace)
        take_from_ptrace(reader);
    OWNED(vector) byte_vector mappings = reader->backlog;
    reader->backlog = (byte_vector){0};
    for (struct cursor rest = records_of(&mappings); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_mapping(reader, &record);
        if (clock_ns(CLOCK_MONOTONIC) - reader->drained_at >= DRAIN_INTERVAL &&
            reader->backlog.count < MAX_BACKLOG_BYTES)
            drain_rings(reader);
    }
}

void ring_reader_found_mappings(struct ring_reader *reader)
{
    struct record_losses *losses = &reader->losses;
    losses->side_records = MAX(losses->side_records, reader->side_losses_in_rings);
    reader->found_mappings_at = clock_ns(CLOCK_MONOTONIC);
    lost_mappings_encode(&reader->batch, RECORD_MAPPINGS_FOUND,
                         losses->side_records - reader->side_losses_told, ring_reader_attr(reader),
                         reader->found_mappings_at);
    reader->side_losses_told = losses->side_records;
    reader->lacks_mappings = false;
}

static void report_lost(struct ring_reader *reader, uint64_t count, uint64_t time)
{
    struct record_origin origin = {.pid = -1,
                                   .tid = -1,
                                   .time = time,
                                   .id = reader->sampler->live.events.items[0]->ids.items[0]};
    if (count)
        lost_encode(&reader->batch, count, ring_reader_attr(reader), &origin);
}

static void submit(struct ring_reader *reader, uint64_t now)
{
    report_lost(reader, reader->unreported_drops, now);
    reader->losses.in_queue += reader->unreported_drops;
    reader->unreported_drops = 0;
    reader->submitted_at = now;
    regions_catch_up(reader->regions);
    LOCK_SCOPE(&reader->marks_mutex);
    pack_bytes(&reader->batch, reader->marks.items, reader->marks.count);
    reader->marks.count = 0;
    reader->complete_until = now - RECORD_DELAY;
    record_writer_submit(reader->writer, &reader->batch, reader->complete_until);
}

static void wait_for_records(const struct ring_reader *reader, const int other_fds[static 2],
                             uint64_t deadline)
{
    OWNED(vector) VECTOR(struct pollfd) wanted = {0};
    vector_push(&wanted, {other_fds[0], POLLIN, 0});
    vector_push(&wanted, {other_fds[1], POLLIN, 0});
    vector_push(&wanted, {reader->ptrace ? ptrace_sampler_fd(reader->ptrace) : -1, POLLIN, 0});
    vector_each(ring, &reader->sampler->rings.rings)
        vector_push(&wanted, {ring->fd, POLLIN, 0});
    if (reader->peeks_at_every_wait)
        deadline = MIN(deadline, reader->peeker.due_at);
    if (reader->lacks_mappings)
        deadline = MIN(deadline, reader->rereads_after);
    if (reader->backlog.count)
        deadline = 0;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), left = MIN(MAX(deadline, now) - now, MAX_WAIT);
    ppoll(wanted.items, wanted.count, &(struct timespec){0, (long)left}, NULL);
}

void ring_reader_step(struct ring_reader *reader, const int other_fds[static 2], uint64_t deadline)
{
    wait_for_records(reader, other_fds, deadline);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    ring_reader_empty_rings(reader);
    if (reader->peeks_at_every_wait && now >= reader->peeker.due_at)
        peeker_run(&reader->peeker,
                   record_writer_is_behind(reader->writer) ? NULL : &reader->batch);
    whole_cpus_update(&reader->whole_cpus, &reader->family, now);
    event_set_repeat_switch(reader->sampler, now);
    if (reader->batch.count >= BATCH_BYTES || now - reader->submitted_at >= BATCH_INTERVAL)
        submit(reader, now);
}

/*
 * The events' own counts of losses are higher than what the rings have reported if a ring was still
 * full at the end. Some kernels also count the periods that a clock's late timer skipped.
 */
static void count_last_losses(struct ring_reader *reader, uint64_t now)
{
    struct event_set *sampler = reader->sampler;
    struct record_losses *losses = &reader->losses;
    bool was_full = false;
    for (size_t i = 0; i < sampler->rings.first_side; i++)
        was_full |= ring_may_hide_losses(&sampler->rings.rings.items[i]);
    /* The timer of a whole CPU is also late while the CPU is idle. */
    uint64_t counted = event_set_lost(sampler, USE_SAMPLES) + event_set_lost(sampler, USE_WAITS) +
                       (was_full ? event_set_lost(sampler, USE_WHOLE_CPU) : 0);
    uint64_t unreported = counted - MIN(losses->in_rings, counted);
    if (reader->clock && !was_full) {
        losses->skipped_periods = unreported;
        return;
    }
    report_lost(reader, unreported, now);
    losses->in_rings += unreported;
}

void ring_reader_finish(struct ring_reader *reader)
{
    event_set_stop(reader->sampler);
    if (reader->ptrace)
        ptrace_sampler_stop(reader->ptrace);
    do
        ring_reader_empty_rings(reader);
    while (reader->backlog.count);
    ring_reader_found_mappings(reader); /* for the last count */
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    count_last_losses(reader, now);
    submit(reader, now);
}

void ring_reader_cleanup(struct ring_reader *reader)
{
    peeker_cleanup(&reader->peeker);
    whole_cpus_cleanup(&reader->whole_cpus);
    family_cleanup(&reader->family);
    vector_free(&reader->backlog);
    vector_free(&reader->marks);
    vector_free(&reader->batch);
    free(reader->scratch);
}
