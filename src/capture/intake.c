#include "capture/intake.h"

#include "base/clock.h"
#include "base/pack.h"
#include "capture/mapping_identity.h"
#include "capture/peek.h"
#include "capture/promptness.h"
#include "capture/ptrace_sampler.h"
#include "capture/waits.h"
#include "store/host.h"

#include <poll.h>

enum { BATCH_BYTES = 512 << 10 };
#define LONGEST_WAIT (100 * NS_PER_MS)
#define BATCH_INTERVAL (50 * NS_PER_MS)
/* How long after its timestamp a record may still be on its way into a ring. */
#define RECORD_DELAY (10 * NS_PER_MS)

void intake_start(struct intake *intake, const struct record_settings *settings,
                  struct sampler *sampler, struct ptrace_sampler *ptrace, struct scribe *scribe)
{
    *intake = (struct intake){sampler, ptrace, scribe, .scratch = xmalloc(UINT16_MAX),
                              .marks_mutex = PTHREAD_MUTEX_INITIALIZER};
    if (settings->off_cpu && settings->stacks != STACKS_NONE) {
        struct event *const *last = vector_last(&sampler->live.events);
        intake->peek_event = *last;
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

static void take_mapping(struct intake *intake, const struct record *record,
                         struct mapping_record *mapping)
{
    struct record_origin origin = record_origin(record, intake_attr(intake));
    if (mapping_identify(intake->scribe, &intake->vdso, mapping, origin.time))
        mapping_encode(&intake->batch, mapping, intake_attr(intake), &origin);
    else
        pack_bytes(&intake->batch, record->whole.data, record->whole.size);
}

static void note_switch(struct intake *intake, const struct record *record)
{
    struct record_origin origin = record_origin(record, intake_attr(intake));
    if (switch_state(record) == STATE_BLOCKED && origin.pid > 0)
        *map_slot(&intake->newly_blocked, (uint32_t)origin.tid) = (uint32_t)origin.pid;
}

static void take_record(struct intake *intake, const struct record *record, bool drops_samples)
{
    struct sample sample;
    struct mapping_record mapping;
    struct task_record task;
    if (record->type == PERF_RECORD_SAMPLE) {
        const struct event *event = header_event_of(&intake->sampler->live, record);
        if (!drops_samples && event && sample_decode(record, event, &sample))
            sample_copy_trimmed(&intake->batch, record, &sample);
        else
            intake->unreported_drops++;
        return;
    }
    if (mapping_decode(record, &mapping)) {
        take_mapping(intake, record, &mapping);
        return;
    }
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task) && task.pid == task.tid)
        scribe_forget_jit(intake->scribe, task.pid);
    if (intake->peeks_at_every_wait && record_is_switch(record))
        note_switch(intake, record);
    intake->lost_in_kernel += record->type == PERF_RECORD_LOST ? lost_decode(record) : 0;
    pack_bytes(&intake->batch, record->whole.data, record->whole.size);
}

static void take_from_ptrace(struct intake *intake, bool drops_samples)
{
    OWNED(vector) byte_vector records = {0};
    ptrace_sampler_take(intake->ptrace, &records);
    for (struct cursor rest = cursor_over((struct bytes){records.items, records.count}, false);
         cursor_left(&rest);) {
        struct record record = record_take(&rest);
        take_record(intake, &record, drops_samples);
    }
}

void intake_empty_rings(struct intake *intake)
{
    bool drops_samples = scribe_is_behind(intake->scribe);
    vector_reserve(&intake->batch, intake->batch.count ? 0 : 2 * BATCH_BYTES);
    vector_each(ring, &intake->sampler->rings.rings) {
        ring_begin(ring);
        intake->was_short_of_room |= ring->head - ring->tail > ring->size / 2;
        for (struct record record; ring_next(ring, intake->scratch, &record);)
            take_record(intake, &record, drops_samples);
    }
    if (intake->ptrace)
        take_from_ptrace(intake, drops_samples);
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
    intake->lost_in_queue += intake->unreported_drops;
    intake->unreported_drops = 0;
    intake->submitted_at = now;
    LOCK_SCOPE(&intake->marks_mutex);
    pack_bytes(&intake->batch, intake->marks.items, intake->marks.count);
    intake->marks.count = 0;
    intake->complete_until = now - RECORD_DELAY;
    scribe_submit(intake->scribe, &intake->batch, intake->complete_until);
}

static void peek_at_blocked(struct intake *intake, uint64_t now)
{
    intake->peeked_at = now;
    if (!scribe_is_behind(intake->scribe))
        map_each(thread, &intake->newly_blocked)
            peek_thread(intake->peek_event, (int32_t)thread->value, (int32_t)thread->key,
                        &intake->batch);
    map_cleanup(&intake->newly_blocked);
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
        deadline = MIN(deadline, intake->peeked_at + PEEK_INTERVAL);
    uint64_t now = clock_ns(CLOCK_MONOTONIC), left = MIN(MAX(deadline, now) - now, LONGEST_WAIT);
    ppoll(wanted.items, wanted.count, &(struct timespec){0, (long)left}, NULL);
}

void intake_step(struct intake *intake, const int other_fds[static 2], uint64_t deadline)
{
    wait_for_records(intake, other_fds, deadline);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    intake_empty_rings(intake);
    if (intake->peeks_at_every_wait && now - intake->peeked_at >= PEEK_INTERVAL)
        peek_at_blocked(intake, now);
    if (intake->batch.count >= BATCH_BYTES || now - intake->submitted_at >= BATCH_INTERVAL)
        submit(intake, now);
}

void intake_finish(struct intake *intake)
{
    sampler_stop(intake->sampler);
    if (intake->ptrace)
        ptrace_sampler_stop(intake->ptrace);
    intake_empty_rings(intake);
    uint64_t now = clock_ns(CLOCK_MONOTONIC), lost = sampler_lost(intake->sampler);
    intake->was_short_of_room |= intake->lost_in_kernel > 0;
    lost = MAX(lost, intake->lost_in_kernel);
    report_lost(intake, lost - intake->lost_in_kernel, now);
    intake->lost_in_kernel = lost;
    submit(intake, now);
}

void intake_cleanup(struct intake *intake)
{
    map_cleanup(&intake->newly_blocked);
    vector_free(&intake->marks);
    vector_free(&intake->batch);
    free(intake->scratch);
}
