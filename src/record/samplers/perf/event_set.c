#include "record/samplers/perf/event_set.h"

#include "os/clock.h"
#include "record/events/event_open.h"
#include "record/tasks/running.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#define FIRST_REPEAT NS_PER_MS
#define LAST_REPEAT (100 * NS_PER_MS)

static enum event_role role_of(const struct sampler *sampler, const struct planned_event *planned,
                               const struct target *target)
{
    if (sampler->is_open && target->tid < 0)
        return ROLE_WHOLE_CPU;
    if (!planned->spec)
        return planned->ring == RING_SIDE ? ROLE_SIDE : ROLE_WAITS;
    return ROLE_SAMPLES;
}

/* Leaves *fd at -1 if the event has no place on this CPU, or the thread has gone. */
static struct error *open_one(struct sampler *sampler, struct planned_event *planned,
                              const struct target *target, uint32_t cpu, int leader, int *fd)
{
    int ring = ring_set_fd(&sampler->rings, planned->ring, cpu);
    const struct event_spec *spec = planned->spec;
    *fd = -1;
    if (ring < 0 || (spec && !event_spec_runs_on(spec, (int)cpu)))
        return NULL;
    const char *name = planned->event->name;
    enum event_role role = role_of(sampler, planned, target);
    struct perf_event_attr attr = planned->attr;
    attr.inherit = target->inherits;
    attr.enable_on_exec &= !sampler->is_open;
    if (role == ROLE_WHOLE_CPU && attr_is_clock(&attr)) {
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
        attr.exclude_idle = 1;
    }
    *fd = event_open_on(&attr, target->tid, target->cgroup_fd, (int)cpu, leader);
    if (*fd < 0)
        return errno == ESRCH ? NULL : event_refusal_on(name, &attr, target->tid, errno);
    if (!sampler->is_open)
        planned->attr = attr; /* without what this kernel lacks */
    vector_push(&sampler->events, {*fd, role, planned->event, .is_late = sampler->is_open});
    uint64_t id;
    if (ioctl(*fd, PERF_EVENT_IOC_ID, &id) != 0 || ioctl(*fd, PERF_EVENT_IOC_SET_OUTPUT, ring) != 0)
        return errno == ESRCH || errno == ENODEV ? NULL
                                                 : error_errno("cannot give %s a ring", name);
    if (sampler->is_open)
        *map_slot(&sampler->late_ids, id) = planned->event->index + 1;
    else
        header_add_id(&sampler->live, planned->event, id);
    return spec ? event_spec_set_filter(spec, *fd) : NULL;
}

static struct error *open_samples(struct sampler *sampler, const struct target *target,
                                  uint32_t cpu)
{
    int leader = -1, member;
    vector_each(planned, &sampler->plan.events) {
        if (role_of(sampler, planned, target) == ROLE_WHOLE_CPU && !planned->has_stand_in)
            continue;
        bool is_member = planned->spec && planned->spec->is_member;
        if (planned->ring != RING_SIDE && !is_member)
            TRY(open_one(sampler, planned, target, cpu, -1, &leader));
        else if (is_member && leader >= 0)
            TRY(open_one(sampler, planned, target, cpu, leader, &member));
    }
    return NULL;
}

/* Never by cgroup: a process may join one long after it has mapped its code. */
static struct error *open_side_records(struct sampler *sampler, int pid, int tid)
{
    int fd;
    if ((*map_slot(&sampler->watched_threads, (uint32_t)tid))++)
        return NULL;
    vector_each(cpu, &sampler->cpus)
        TRY(open_one(sampler, vector_last(&sampler->plan.events),
                     &(struct target){pid, tid, -1, tid >= 0}, *cpu, -1, &fd));
    return NULL;
}

static void note_followed(struct sampler *sampler, const struct target *target)
{
    OWNED(vector) u32_vector tids = {0};
    if (target->cgroup_fd >= 0) {
        OWNED(free) char *folder = xformat("/proc/self/fd/%d", target->cgroup_fd);
        running_in_cgroup(folder, &tids);
    } else if (target->tid < 0) {
        sampler->samples_all = true;
    } else if (target->inherits) {
        *map_slot(&sampler->sampled_processes, (uint32_t)target->pid) = 1;
    } else {
        vector_push(&tids, (uint32_t)target->tid);
    }
    vector_each(tid, &tids)
        *map_slot(&sampler->sampled_threads, *tid) = 1;
}

static struct error *open_target(void *context, const struct target *target)
{
    struct sampler *sampler = context;
    note_followed(sampler, target);
    vector_each(cpu, &sampler->cpus)
        TRY(open_samples(sampler, target, *cpu));
    /* One thread runs the code that its siblings map. */
    OWNED(vector) u32_vector siblings = {0};
    if (target->tid >= 0 && !target->inherits)
        process_threads(target->pid, &siblings);
    vector_each(tid, &siblings)
        TRY(open_side_records(sampler, target->pid, (int)*tid));
    return open_side_records(sampler, target->pid, target->tid);
}

static void close_events(void *context)
{
    struct sampler *sampler = context;
    vector_each(event, &sampler->events)
        close_cleanup(&event->fd);
    vector_free(&sampler->events);
    vector_each(event, &sampler->live.events)
        (*event)->ids.count = 0;
    map_cleanup(&sampler->watched_threads);
}

/* Readers tell events apart by id, so one that is open nowhere gets an id that no other has. */
static void invent_missing_ids(struct header *live)
{
    uint64_t unused = 1;
    map_each(entry, &live->event_numbers)
        unused = MAX(unused, entry->key + 1);
    vector_each(event, &live->events)
        if (!(*event)->ids.count)
            header_add_id(live, *event, unused++);
}

struct error *sampler_open(struct sampler *sampler, const struct record_settings *settings,
                           int program)
{
    raise_open_file_limit();
    online_cpus(&sampler->cpus);
    TRY(event_plan_make(&sampler->plan, settings, program, &sampler->live));
    TRY(ring_set_open(&sampler->rings, settings));
    TRY(targets_attach(&settings->targets, program,
                       &(struct attacher){open_target, close_events, .context = sampler},
                       &sampler->plan.notes));
    invent_missing_ids(&sampler->live);
    sampler->is_open = true;
    return NULL;
}

static void switch_role(const struct sampler *sampler, enum event_role role, bool is_on)
{
    vector_each(event, &sampler->events)
        if (event->role == role)
            ioctl(event->fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool sampler_has_stand_in(const struct sampler *sampler, const struct event *event)
{
    return event->index < sampler->plan.events.count &&
           sampler->plan.events.items[event->index].has_stand_in;
}

static bool should_be_on(const struct sampler *sampler, const struct open_event *event)
{
    if (event->role == ROLE_SAMPLES && sampler_has_stand_in(sampler, event->event))
        return !sampler->uses_whole_cpus;
    return event->role != ROLE_WHOLE_CPU || sampler->uses_whole_cpus;
}

/* Off before on, so that no time is sampled twice. */
static void switch_on(const struct sampler *sampler)
{
    switch_role(sampler, ROLE_SIDE, true);
    switch_role(sampler, ROLE_WAITS, true);
    for (int is_on = 0; is_on < 2; is_on++)
        vector_each(event, &sampler->events)
            if (event->role >= ROLE_SAMPLES && should_be_on(sampler, event) == is_on)
                ioctl(event->fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void sampler_start_side_records(const struct sampler *sampler)
{
    switch_role(sampler, ROLE_SIDE, true);
}

void sampler_start_samples(struct sampler *sampler)
{
    switch_on(sampler);
    switch_on(sampler);
    sampler->switched_at = clock_ns(CLOCK_MONOTONIC);
    sampler->repeats_after = FIRST_REPEAT;
}

void sampler_repeat_switch(struct sampler *sampler, uint64_t now)
{
    uint64_t since = now - MIN(sampler->switched_at, now);
    if (!sampler->repeats_after || since < sampler->repeats_after)
        return;
    switch_on(sampler);
    sampler->repeats_after = since < LAST_REPEAT ? 10 * since : 0;
}

void sampler_stop(const struct sampler *sampler)
{
    for (int role = ROLE_WHOLE_CPU; role >= ROLE_SIDE; role--)
        switch_role(sampler, (enum event_role)role, false);
}

static void read_event(struct open_event *event)
{
    /* The count, the time if it is a side event, the id and the losses. */
    uint64_t words[4] = {0};
    bool has_time = event->role == ROLE_SIDE;
    if (read(event->fd, words, sizeof(words)) <= 0)
        return;
    event->last_count = words[0];
    event->last_time = has_time ? words[1] : 0;
    event->last_lost = words[2 + has_time];
}

/* A build may run thousands of setuid programs, and descriptors are limited. */
static void close_ended_events(struct sampler *sampler)
{
    vector_each(event, &sampler->events) {
        struct pollfd state = {event->fd, 0, 0};
        if (event->fd < 0 || !event->is_late || poll(&state, 1, 0) != 1)
            continue;
        read_event(event);
        close_cleanup(&event->fd);
    }
}

static void close_latest_events(void *context)
{
    struct sampler *sampler = context;
    while (sampler->events.count > sampler->earlier_events)
        close_cleanup(&sampler->events.items[--sampler->events.count].fd);
    map_cleanup(&sampler->watched_threads);
}

bool sampler_follow_again(struct sampler *sampler, int pid, const u32_vector *followed_children)
{
    close_ended_events(sampler);
    sampler->earlier_events = sampler->events.count;
    OWNED(strings) string_vector warnings = {0};
    bool is_open = succeeded(targets_attach(
        &(struct targets){.pids = {&(uint32_t){(uint32_t)pid}, 1, 1}}, 0,
        &(struct attacher){open_target, close_latest_events, sampler, followed_children},
        &warnings));
    if (sampler->events.count == sampler->earlier_events)
        return false;
    sampler_start_samples(sampler);
    return is_open;
}

bool sampler_open_whole_cpus(struct sampler *sampler)
{
    vector_each(cpu, &sampler->cpus)
        if (!succeeded(open_samples(sampler, &(struct target){-1, -1, -1, false}, *cpu)))
            return false;
    return true;
}

void sampler_use_whole_cpus(struct sampler *sampler, bool is_on)
{
    sampler->uses_whole_cpus = is_on;
    sampler_start_samples(sampler);
}

void sampler_fix_id(const struct sampler *sampler, uint8_t *record, size_t size)
{
    if (!sampler->late_ids.count ||
        !(sampler->live.events.items[0]->attr.sample_type & PERF_SAMPLE_IDENTIFIER))
        return;
    uint64_t id;
    bool is_sample = record_at((struct bytes){record, size}, false).type == PERF_RECORD_SAMPLE;
    uint8_t *field = is_sample ? record + RECORD_HEADER_SIZE : record + size - sizeof(id);
    memcpy(&id, field, sizeof(id));
    uint32_t number = map_get(&sampler->late_ids, id);
    if (number)
        memcpy(field, sampler->live.events.items[number - 1]->ids.items, sizeof(id));
}

const struct event *sampler_event_of(const struct sampler *sampler, const struct record *record)
{
    const struct header *live = &sampler->live;
    const struct event *event = header_event_of(live, record);
    uint32_t number =
        event ? 0 : map_get(&sampler->late_ids, record_id(record, &live->events.items[0]->attr));
    return number ? live->events.items[number - 1] : event;
}

bool sampler_follows(const struct sampler *sampler, int32_t pid, int32_t tid)
{
    return sampler->samples_all || map_get(&sampler->sampled_processes, (uint32_t)pid) ||
           map_get(&sampler->sampled_threads, (uint32_t)tid);
}

bool sampler_counts_losses(const struct sampler *sampler)
{
    return sampler->plan.events.count &&
           vector_last(&sampler->plan.events)->attr.read_format & PERF_FORMAT_LOST;
}

uint64_t sampler_lost(struct sampler *sampler, enum event_role role)
{
    uint64_t lost = 0;
    vector_each(event, &sampler->events) {
        if (event->role != role)
            continue;
        read_event(event);
        lost += event->last_lost;
    }
    return lost;
}

struct task_totals sampler_task_totals(struct sampler *sampler)
{
    /* With -t, other threads have side events too, so only a sampled clock tells the time. */
    bool has_lone_threads = sampler->sampled_threads.count;
    const struct event *clock = NULL;
    struct task_totals totals = {0};
    vector_each(event, &sampler->events) {
        if (has_lone_threads && event->role == ROLE_SAMPLES && attr_is_clock(&event->event->attr))
            clock = clock ?: event->event;
        if (event->role == ROLE_SIDE) {
            read_event(event);
            totals.switches += event->last_count;
            totals.time += has_lone_threads ? 0 : event->last_time;
        } else if (event->event == clock) {
            read_event(event);
            totals.time += event->last_count;
        }
    }
    return totals;
}

void sampler_cleanup(struct sampler *sampler)
{
    close_events(sampler);
    ring_set_cleanup(&sampler->rings);
    event_plan_cleanup(&sampler->plan);
    vector_free(&sampler->cpus);
    map_cleanup(&sampler->late_ids);
    map_cleanup(&sampler->sampled_threads);
    map_cleanup(&sampler->sampled_processes);
    header_cleanup(&sampler->live);
}
