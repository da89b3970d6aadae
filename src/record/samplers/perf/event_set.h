/* The open events of a recording, and their rings. */
#pragma once

#include "record/samplers/perf/event_plan.h"

enum event_role {
    ROLE_SIDE,      /* mappings, names and tasks */
    ROLE_WAITS,     /* context switches, and their stacks */
    ROLE_SAMPLES,   /* of the targets */
    ROLE_WHOLE_CPU, /* stands in for those at times: see whole_cpus.h */
};

struct open_event {
    int fd; /* -1 once all of its tasks have ended */
    enum event_role role;
    const struct event *event;
    bool is_late; /* opened while recording */
    uint64_t last_count, last_lost, last_time;
};

/* Zero-initialised is empty. */
struct sampler {
    struct header live; /* the events as the kernel has them, for decoding its records */
    struct event_plan plan;
    struct ring_set rings;
    u32_vector cpus; /* all that are online */
    VECTOR(struct open_event) events;
    /* The file's list of ids is fixed at the start, so a late event borrows another's id. */
    struct map late_ids; /* to the event's index + 1 */
    bool is_open, uses_whole_cpus;
    size_t earlier_events; /* than those that sampler_follow_again is opening */
    uint64_t switched_at, repeats_after;
    struct map watched_threads; /* those with side events */
    struct map sampled_threads, sampled_processes;
    bool samples_all;
};

/* A program's events start at its exec. Those on other targets wait to be started. */
struct error *sampler_open(struct sampler *sampler, const struct record_settings *settings,
                           int program);
void sampler_start_side_records(const struct sampler *sampler);
void sampler_start_samples(struct sampler *sampler);
/* Call now and then. A thread that is being born while events are switched inherits their old
 * state and is passed by, so the switch is made again a few times. */
void sampler_repeat_switch(struct sampler *sampler, uint64_t now);
void sampler_stop(const struct sampler *sampler);

/* These two open more events while recording, and are false if the kernel refuses. */
bool sampler_follow_again(struct sampler *sampler, int pid, const u32_vector *followed_children);
bool sampler_open_whole_cpus(struct sampler *sampler);
void sampler_use_whole_cpus(struct sampler *sampler, bool is_on);
bool sampler_has_stand_in(const struct sampler *sampler, const struct event *event);
/* As header_event_of, but it knows the late events too. */
const struct event *sampler_event_of(const struct sampler *sampler, const struct record *record);
/* Gives a record of a late event an id that the file lists. */
void sampler_fix_id(const struct sampler *sampler, uint8_t *record, size_t size);

/* Whether a thread that is running at the start is among the targets. */
bool sampler_follows(const struct sampler *sampler, int32_t pid, int32_t tid);
/* All that the kernel counts as lost, also what it had no later chance to report. It counts since
 * Linux 6.0. */
bool sampler_counts_losses(const struct sampler *sampler);
uint64_t sampler_lost(struct sampler *sampler, enum event_role role);

/* Of the targets and all that they have started, whoever reaped it. */
struct task_totals {
    uint64_t time;     /* on a CPU with their events, in the kernel too; 0 if not known */
    uint64_t switches; /* 0 if the kernel is hidden */
};

struct task_totals sampler_task_totals(struct sampler *sampler);
void sampler_cleanup(struct sampler *sampler);
