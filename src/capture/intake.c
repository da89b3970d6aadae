#include "capture/intake.h"

#include "base/clock.h"
#include "base/pack.h"
#include "store/host.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { BATCH_BYTES = 512 << 10, WAIT_MS = 100 };
#define BATCH_INTERVAL (50 * NS_PER_MS)
/* How long after its timestamp a record may still be on its way into a ring. */
#define RECORD_DELAY (10 * NS_PER_MS)

/* On a busy machine a ring of stack dumps fills in a few time slices. */
static void ask_for_prompt_wakeups(void)
{
    if (setpriority(PRIO_PROCESS, (id_t)gettid(), -20) == 0)
        return;
    /* Since Linux 6.12, anyone may ask for a short slice, which preempts longer ones. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } request = {.size = sizeof(request), .nice = getpriority(PRIO_PROCESS, 0), .runtime = 300000};
    syscall(SYS_sched_setattr, 0, &request, 0);
}

void intake_start(struct intake *intake, struct sampler *sampler, struct scribe *scribe)
{
    *intake = (struct intake){sampler, scribe, .scratch = xmalloc(UINT16_MAX)};
    OWNED(elf_file_close) struct elf_file *vdso = NULL;
    if (succeeded(elf_file_from_image("[vdso]", host_vdso(), &vdso)) && vdso)
        intake->vdso = vdso->build_id;
    ask_for_prompt_wakeups();
}

static const struct perf_event_attr *first_attr(const struct intake *intake)
{
    return &intake->sampler->live.events.items[0]->attr;
}

/* Opens what the mapping refers to while its process still lives, and adds a missing build-id. */
static void take_mapping(struct intake *intake, const struct record *record,
                         struct mapping_record *mapping)
{
    OWNED(free) char *path = path_as_created(mapping->path);
    if (mapping_is_anonymous(mapping) || is_jit_dump(mapping->path)) {
        jit_files_note(&intake->jit_files, mapping);
    } else if (path[0] == '/') {
        struct object_request request = {.path = path,
                                         .build_id = mapping->build_id,
                                         .inode = mapping->inode.number,
                                         .inode_generation = mapping->inode.generation};
        mapping->build_id = store_pin(scribe_store(intake->scribe), &request, mapping->pid,
                                      mapping->start, mapping->start + mapping->length);
    } else if (text_equal(path, "[vdso]") && mapping->start >> 32) {
        mapping->build_id = intake->vdso;
    }
    struct record_origin origin = record_origin(record, first_attr(intake));
    if (mapping->build_id.size && !(record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
        mapping_encode(&intake->batch, mapping, first_attr(intake), &origin);
    else
        pack_bytes(&intake->batch, record->whole.data, record->whole.size);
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
    if (record->type == PERF_RECORD_MMAP2 && mapping_decode(record, &mapping)) {
        take_mapping(intake, record, &mapping);
        return;
    }
    if (record->type == PERF_RECORD_FORK && task_decode(record, &task) && task.pid == task.tid)
        jit_files_forget(&intake->jit_files, task.pid);
    intake->lost_in_kernel += record->type == PERF_RECORD_LOST ? lost_decode(record) : 0;
    pack_bytes(&intake->batch, record->whole.data, record->whole.size);
}

static void empty_ring(struct intake *intake, struct ring *ring, bool drops_samples)
{
    ring_begin(ring);
    for (struct record record; ring_next(ring, intake->scratch, &record);)
        take_record(intake, &record, drops_samples);
}

static void report_lost(struct intake *intake, uint64_t count, uint64_t time)
{
    struct record_origin origin = {.pid = -1,
                                   .tid = -1,
                                   .time = time,
                                   .id = intake->sampler->live.events.items[0]->ids.items[0]};
    if (count)
        lost_encode(&intake->batch, count, first_attr(intake), &origin);
}

static void submit(struct intake *intake, uint64_t now)
{
    report_lost(intake, intake->unreported_drops, now);
    intake->lost_in_queue += intake->unreported_drops;
    intake->unreported_drops = 0;
    scribe_submit(intake->scribe, &intake->batch, now - RECORD_DELAY);
    intake->submitted_at = now;
}

static void empty_rings(struct intake *intake)
{
    bool drops_samples = scribe_is_behind(intake->scribe);
    vector_reserve(&intake->batch, intake->batch.count ? 0 : 2 * BATCH_BYTES);
    /* In this order, every mapping that a sample needs is read no later than the sample. */
    vector_each(ring, &intake->sampler->sample_rings)
        empty_ring(intake, ring, drops_samples);
    vector_each(ring, &intake->sampler->side_rings)
        empty_ring(intake, ring, drops_samples);
}

void intake_step(struct intake *intake, int other_fd)
{
    OWNED(vector) VECTOR(struct pollfd) wanted = {0};
    vector_push(&wanted, {other_fd, POLLIN, 0});
    vector_each(ring, &intake->sampler->sample_rings)
        vector_push(&wanted, {ring->fd, POLLIN, 0});
    vector_each(ring, &intake->sampler->side_rings)
        vector_push(&wanted, {ring->fd, POLLIN, 0});
    poll(wanted.items, wanted.count, WAIT_MS);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    empty_rings(intake);
    if (intake->batch.count >= BATCH_BYTES || now - intake->submitted_at >= BATCH_INTERVAL)
        submit(intake, now);
}

void intake_finish(struct intake *intake)
{
    sampler_stop(intake->sampler);
    empty_rings(intake);
    uint64_t now = clock_ns(CLOCK_MONOTONIC), lost = sampler_lost(intake->sampler);
    lost = MAX(lost, intake->lost_in_kernel);
    report_lost(intake, lost - intake->lost_in_kernel, now);
    intake->lost_in_kernel = lost;
    submit(intake, now);
}

void intake_cleanup(struct intake *intake)
{
    jit_files_cleanup(&intake->jit_files);
    vector_free(&intake->batch);
    free(intake->scratch);
}
