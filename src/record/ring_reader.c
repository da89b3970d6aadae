#include "record/ring_reader.h"

#include "base/pack.h"
#include "os/clock.h"
#include "os/host.h"
#include "os/promptness.h"
#include "record/lost_mappings.h"
#include "record/mapping_identity.h"
#include "record/offcpu/waits.h"
#include "record/samplers/ptrace/ptrace_sampler.h"

#include <poll.h>

enum { BATCH_BYTES = 512 << 10, MAX_BACKLOG_BYTES = 32 << 20 };
/* Identifying one mapping may copy its file, and the rings must not fill up meanwhile. */
#define DRAIN_INTERVAL (NS_PER_MS / 2)
#define LONGEST_WAIT (100 * NS_PER_MS)
#define BATCH_INTERVAL (50 * NS_PER_MS)
/* How long after its timestamp a record may still be on its way into a ring. */
#define RECORD_DELAY (10 * NS_PER_MS)

void intake_start(struct intake *intake, const struct record_settings *settings,
                  struct sampler *sampler, struct ptrace_sampler *ptrace, struct scribe *scribe)
{
    *intake = (struct intake){sampler, ptrace, scribe, .scratch = xmalloc(UINT16_MAX),
                              .marks_mutex = PTHREAD_MUTEX_INITIALIZER};
    intake->started_at = clock_ns(CLOCK_BOOTTIME);
    intake->follows_tasks = !settings->targets.is_system_wide;
    intake->whole_cpus = (struct whole_cpus){
        sampler, .is_possible = whole_cpus_could_serve(&settings->targets, &sampler->plan)};
    vector_each(event, &sampler->live.events)
        if (!intake->clock && attr_is_clock(&(*event)->attr))
            intake->clock = *event;
    if (settings->off_cpu && settings->stacks != STACKS_NONE) {
        struct event *const *last = vector_last(&sampler->live.events);
        intake->peeker.event = *last;
        intake->peeks_at_every_wait = attr_is_dummy(&last[-1]->attr);
    }
    OWNED(elf_file_close) struct elf_file *vdso = NULL;
    if (succeeded(elf_file_from_image("[vdso]", host_vdso(), &vdso)) && vdso)
        intake->vdso = vdso->build_id;
    ask_for_prompt_wakeups();
}

void intake_take_mark(void *context, const struct mark_record *mark, uint64_t time)
{
    struct intake *intake = context;
    LOCK_SCOPE(&intake->marks_mutex);
    struct record_origin origin = {mark->pid, mark->tid, .time = MAX(time, intake->complete_until)};
    mark_encode(&intake->marks, mark, intake_attr(intake), &origin);
}

void intake_identify(struct intake *intake, struct mapping_record *mapping)
{
    mapping_identify(intake->scribe, &intake->vdso, mapping, 0);
}

static void copy_record(const struct intake *intake, const struct record *record, byte_vector *out)
{
    pack_bytes(out, record->whole.data, record->whole.size);
    sampler_fix_id(intake->sampler, out->items + out->count - record->whole.size,
                   record->whole.size);
}

static bool is_during(const struct reread *reread, int32_t pid, uint64_t time)
{
    return pid == reread->pid && time >= reread->from && time < reread->until;
}

static void take_sample(struct intake *intake, const struct record *record, bool drops_samples)
{
    struct sample sample;
    const struct event *event = sampler_event_of(intake->sampler, record);
    if (!event || !sample_decode(record, event, &sample)) {
        intake->unreported_drops++;
        return;
    }
    if (!whole_cpus_accepts(&intake->whole_cpus, &intake->family, &sample))
        return;
    /* Its birth may be among the lost records. */
    if (intake->lacks_mappings && intake->follows_tasks && sample.tid > 0)
        family_add(&intake->family, sample.pid, sample.tid, sample.time);
    if (intake->reread.has_changed && is_during(&intake->reread, sample.pid, sample.time))
        return;
    if (drops_samples) {
        intake->unreported_drops++;
        return;
    }
    if (intake->peeks_at_every_wait)
        peeker_note_sample(&intake->peeker, &sample);
    intake->sampled_time += event == intake->clock ? sample.period : 0;
    size_t begin = intake->batch.count;
    sample_copy_trimmed(&intake->batch, record, &sample);
    sampler_fix_id(intake->sampler, intake->batch.items + begin, intake->batch.count - begin);
}

static void take_record(struct intake *intake, const struct record *record, bool drops_samples)
{
    if (record->type == PERF_RECORD_SAMPLE) {
        take_sample(intake, record, drops_samples);
        return;
    }
    struct task_record task;
    struct record_origin origin = record_origin(record, intake_attr(intake));
    if (intake->follows_tasks)
        family_note(&intake->family, record, origin);
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task) && task.pid == task.tid) {
        scribe_forget_jit(intake->scribe, task.pid);
        pid_filter_allow(&intake->whole_cpus.filter, task.pid);
    }
    bool is_exit = record->type == PERF_RECORD_EXIT;
    if (intake->peeks_at_every_wait && (is_exit || record->type == PERF_RECORD_FORK) &&
        task_decode(record, &task))
        peeker_note_task(&intake->peeker, &task, is_exit);
    if (intake->peeks_at_every_wait && record_is_switch(record))
        peeker_note_switch(&intake->peeker, record, origin);
    intake->losses.in_rings += record->type == PERF_RECORD_LOST ? lost_decode(record) : 0;
    intake->losses.throttles += record->type == PERF_RECORD_THROTTLE;
    bool is_mapping = record->type == PERF_RECORD_MMAP2;
    intake->reread.has_changed |= is_mapping && is_during(&intake->reread, origin.pid, origin.time);
    copy_record(intake, record, is_mapping ? &intake->backlog : &intake->batch);
}

/* `time` is that of the last record before the ring was full. */
static void suspect_side_loss(struct intake *intake, uint64_t time)
{
    uint64_t counted = sampler_lost(intake->sampler, ROLE_SIDE);
    if (sampler_counts_losses(intake->sampler) && counted <= intake->losses.side_records)
        return;
    intake->losses.side_records = MAX(intake->losses.side_records, counted);
    /* Each ring tells of its own loss, and the earliest counts. */
    lost_mappings_encode(&intake->batch, RECORD_MAPPINGS_LOST, 0, intake_attr(intake),
                         MAX(time, intake->found_mappings_at + 1));
    intake->lacks_mappings = true;
}

static void drain_side_rings(struct intake *intake)
{
    const struct ring_set *set = &intake->sampler->rings;
    uint64_t first_suspect = UINT64_MAX;
    for (size_t i = set->first_side; i < set->rings.count; i++) {
        struct ring *ring = &set->rings.items[i];
        for (struct record record; ring_next(ring, intake->scratch, &record);) {
            if (ring->full_from && ring->tail >= ring->full_from) {
                first_suspect = MIN(first_suspect, record_time(&record, intake_attr(intake)));
                ring->full_from = 0;
            }
            if (record.type == PERF_RECORD_LOST)
                intake->side_losses_in_rings += lost_decode(&record);
            else
                take_record(intake, &record, false);
        }
    }
    if (first_suspect != UINT64_MAX)
        suspect_side_loss(intake, first_suspect);
}

/* The side rings go first, so that a sample's thread is known by then. */
static void drain_rings(struct intake *intake)
{
    const struct ring_set *set = &intake->sampler->rings;
    bool drops_samples = scribe_is_behind(intake->scribe);
    intake->drained_at = clock_ns(CLOCK_MONOTONIC);
    vector_each(ring, &set->rings)
        ring_begin(ring);
    drain_side_rings(intake);
    for (size_t i = 0; i < set->first_side; i++)
        for (struct record record; ring_next(&set->rings.items[i], intake->scratch, &record);)
            take_record(intake, &record, drops_samples);
}

static struct cursor records_of(const byte_vector *records)
{
    return cursor_over((struct bytes){records->items, records->count}, false);
}

static void take_from_ptrace(struct intake *intake)
{
    bool drops_samples = scribe_is_behind(intake->scribe);
    OWNED(vector) byte_vector records = {0};
    ptrace_sampler_take(intake->ptrace, &records);
    for (struct cursor rest = records_of(&records); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_record(intake, &record, drops_samples);
    }
}

static void take_mapping(struct intake *intake, const struct record *record)
{
    struct mapping_record mapping;
    struct record_origin origin = record_origin(record, intake_attr(intake));
    if (mapping_decode(record, &mapping) &&
        mapping_identify(intake->scribe, &intake->vdso, &mapping, origin.time))
        mapping_encode(&intake->batch, &mapping, intake_attr(intake), &origin);
    else
        pack_bytes(&intake->batch, record->whole.data, record->whole.size);
}

void intake_empty_rings(struct intake *intake)
{
    vector_reserve(&intake->batch, intake->batch.count ? 0 : 2 * BATCH_BYTES);
    drain_rings(intake);
    if (intake->ptrace)
        take_from_ptrace(intake);
    OWNED(vector) byte_vector mappings = intake->backlog;
    intake->backlog = (byte_vector){0};
    for (struct cursor rest = records_of(&mappings); cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_mapping(intake, &record);
        if (clock_ns(CLOCK_MONOTONIC) - intake->drained_at >= DRAIN_INTERVAL &&
            intake->backlog.count < MAX_BACKLOG_BYTES)
            drain_rings(intake);
    }
}

void intake_found_mappings(struct intake *intake)
{
    struct record_losses *losses = &intake->losses;
    losses->side_records = MAX(losses->side_records, intake->side_losses_in_rings);
    intake->found_mappings_at = clock_ns(CLOCK_MONOTONIC);
    lost_mappings_encode(&intake->batch, RECORD_MAPPINGS_FOUND,
                         losses->side_records - intake->side_losses_told, intake_attr(intake),
                         intake->found_mappings_at);
    intake->side_losses_told = losses->side_records;
    intake->lacks_mappings = false;
}

static void report_lost(struct intake *intake, uint64_t count, uint64_t time)
{
    struct record_origin origin = {.pid = -1,
                                   .tid = -1,
                                   .time = time,
                                   .id = intake->sampler->live.events.items[0]->ids.items[0]};
    if (count)
        lost_encode(&intake->batch, count, intake_attr(intake), &origin);
}

static void submit(struct intake *intake, uint64_t now)
{
    report_lost(intake, intake->unreported_drops, now);
    intake->losses.in_queue += intake->unreported_drops;
    intake->unreported_drops = 0;
    intake->submitted_at = now;
    regions_catch_up(intake->regions);
    LOCK_SCOPE(&intake->marks_mutex);
    pack_bytes(&intake->batch, intake->marks.items, intake->marks.count);
    intake->marks.count = 0;
    intake->complete_until = now - RECORD_DELAY;
    scribe_submit(intake->scribe, &intake->batch, intake->complete_until);
}

static void wait_for_records(const struct intake *intake, const int other_fds[static 2],
                             uint64_t deadline)
{
    OWNED(vector) VECTOR(struct pollfd) wanted = {0};
    vector_push(&wanted, {other_fds[0], POLLIN, 0});
    vector_push(&wanted, {other_fds[1], POLLIN, 0});
    vector_push(&wanted, {intake->ptrace ? ptrace_sampler_fd(intake->ptrace) : -1, POLLIN, 0});
    vector_each(ring, &intake->sampler->rings.rings)
        vector_push(&wanted, {ring->fd, POLLIN, 0});
    if (intake->peeks_at_every_wait)
        deadline = MIN(deadline, intake->peeker.due_at);
    if (intake->lacks_mappings)
        deadline = MIN(deadline, intake->rereads_after);
    if (intake->backlog.count)
        deadline = 0;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), left = MIN(MAX(deadline, now) - now, LONGEST_WAIT);
    ppoll(wanted.items, wanted.count, &(struct timespec){0, (long)left}, NULL);
}

void intake_step(struct intake *intake, const int other_fds[static 2], uint64_t deadline)
{
    wait_for_records(intake, other_fds, deadline);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    intake_empty_rings(intake);
    if (intake->peeks_at_every_wait && now >= intake->peeker.due_at)
        peeker_run(&intake->peeker, scribe_is_behind(intake->scribe) ? NULL : &intake->batch);
    whole_cpus_update(&intake->whole_cpus, &intake->family, now);
    sampler_repeat_switch(intake->sampler, now);
    if (intake->batch.count >= BATCH_BYTES || now - intake->submitted_at >= BATCH_INTERVAL)
        submit(intake, now);
}

/*
 * The events' own counts of losses are higher than what the rings have reported if a ring was still
 * full at the end. Some kernels also count the periods that a clock's late timer skipped.
 */
static void count_last_losses(struct intake *intake, uint64_t now)
{
    struct sampler *sampler = intake->sampler;
    struct record_losses *losses = &intake->losses;
    bool was_full = false;
    for (size_t i = 0; i < sampler->rings.first_side; i++)
        was_full |= ring_may_hide_losses(&sampler->rings.rings.items[i]);
    /* The timer of a whole CPU is also late while the CPU is idle. */
    uint64_t counted = sampler_lost(sampler, ROLE_SAMPLES) + sampler_lost(sampler, ROLE_WAITS) +
                       (was_full ? sampler_lost(sampler, ROLE_WHOLE_CPU) : 0);
    uint64_t unreported = counted - MIN(losses->in_rings, counted);
    if (intake->clock && !was_full) {
        losses->skipped_periods = unreported;
        return;
    }
    report_lost(intake, unreported, now);
    losses->in_rings += unreported;
}

void intake_finish(struct intake *intake)
{
    sampler_stop(intake->sampler);
    if (intake->ptrace)
        ptrace_sampler_stop(intake->ptrace);
    do
        intake_empty_rings(intake);
    while (intake->backlog.count);
    intake_found_mappings(intake); /* for the last count */
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    count_last_losses(intake, now);
    submit(intake, now);
}

void intake_cleanup(struct intake *intake)
{
    peeker_cleanup(&intake->peeker);
    whole_cpus_cleanup(&intake->whole_cpus);
    family_cleanup(&intake->family);
    vector_free(&intake->backlog);
    vector_free(&intake->marks);
    vector_free(&intake->batch);
    free(intake->scratch);
}
