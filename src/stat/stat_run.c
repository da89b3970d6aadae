#include "stat/stat_run.h"

#include "os/clock.h"
#include "os/file.h"
#include "stat/thread_counters.h"

/* Everything as it stood at one time. Zero-initialised is the start. */
struct count_snapshot {
    uint64_t elapsed, measured;
    VECTOR(readings) sets;
    struct corrections corrections;
};

struct stat_run {
    pthread_mutex_t mutex;
    counted_events *events;
    enum count_split split;
    const struct targets *targets;
    u32_vector cpus;
    counter_sets sets;
    string_vector thread_names; /* by set, if split by thread */
    struct corrections corrections;
    struct process_counters processes;
    struct thread_counters threads;
    bool may_switch_all, has_begun, was_ever_on, has_task_switches;
    uint64_t start, stop, switched_on_at, measured;
    struct count_snapshot interval_start;
    struct error *error;
};

struct stat_run *stat_run_new(counted_events *events, enum count_split split, count_rows *regions)
{
    struct stat_run *stat = xmalloc(sizeof(*stat));
    *stat = (struct stat_run){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .events = events,
        .split = split,
        .processes = {.events = events, .corrections = &stat->corrections},
        .threads = {.processes = &stat->processes, .regions = regions},
    };
    return stat;
}

static void snapshot_cleanup(struct count_snapshot *snapshot)
{
    vector_each(set, &snapshot->sets)
        vector_free(set);
    vector_free(&snapshot->sets);
    vector_free(&snapshot->corrections.added);
    vector_free(&snapshot->corrections.removed);
}

static void close_sets(void *context)
{
    struct stat_run *stat = context;
    counter_sets_cleanup(&stat->sets);
    strings_cleanup(&stat->thread_names);
}

void stat_run_end_regions(struct stat_run *stat)
{
    thread_counters_cleanup(&stat->threads);
}

void stat_run_free(struct stat_run *stat)
{
    if (!stat)
        return;
    process_counters_cleanup(&stat->processes);
    close_sets(stat);
    snapshot_cleanup(&stat->interval_start);
    vector_free(&stat->cpus);
    vector_free(&stat->corrections.added);
    vector_free(&stat->corrections.removed);
    error_free(stat->error);
    free(stat);
}

static enum counter_start start_of(const struct stat_run *stat)
{
    if (stat->processes.all_are_off)
        return stat->may_switch_all ? START_WHEN_SWITCHED : START_NEVER;
    return targets_are_given(stat->targets) ? START_WHEN_SWITCHED : START_AT_EXEC;
}

static struct error *open_target(void *context, const struct target *target)
{
    struct stat_run *stat = context;
    if (stat->split == SPLIT_BY_THREAD) {
        OWNED(free) char *path = xformat("/proc/%d/task/%d/comm", target->pid, target->tid);
        vector_push(&stat->thread_names, file_first_line(path) ?: xstrdup("?"));
    }
    vector_each(cpu, &stat->cpus)
        TRY(counter_set_open(vector_at(&stat->sets, stat->sets.count), stat->events, target,
                             (int)*cpu, start_of(stat)));
    return NULL;
}

static void switch_sets(struct stat_run *stat, bool is_on)
{
    vector_each(set, &stat->sets)
        counter_set_switch(set, is_on);
}

struct error *stat_run_open(struct stat_run *stat, const struct targets *targets, int program,
                            bool may_switch_all, string_vector *notes)
{
    LOCK_SCOPE(&stat->mutex);
    stat->may_switch_all = may_switch_all;
    stat->targets = targets;
    if (targets->is_system_wide)
        targets_cpus(targets, &stat->cpus);
    else
        vector_push(&stat->cpus, UINT32_MAX);
    TRY(targets_attach(targets, program,
                       &(struct attacher){open_target, close_sets, .context = stat}, notes));
    stat->was_ever_on = !stat->processes.all_are_off;
    if (stat->was_ever_on && targets_are_given(targets))
        switch_sets(stat, true);
    stat->start = stat->switched_on_at = clock_ns(CLOCK_MONOTONIC);
    stat->has_begun = true;
    return NULL;
}

static void switch_all(struct stat_run *stat, bool is_on)
{
    thread_counters_overrule(&stat->threads, -1);
    process_counters_cleanup(&stat->processes);
    if (is_on != stat->processes.all_are_off)
        return;
    stat->processes.all_are_off = !is_on;
    switch_sets(stat, is_on);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!is_on && stat->has_begun)
        stat->measured += now - stat->switched_on_at;
    stat->switched_on_at = now;
}

static struct error *follow_mark(struct stat_run *stat, const struct mark_record *mark)
{
    bool is_on =
        mark->kind == MARK_ALL_ON || mark->kind == MARK_PROCESS_ON || mark->kind == MARK_THREAD_ON;
    stat->was_ever_on |= is_on;
    if (mark->kind == MARK_ALL_ON || mark->kind == MARK_ALL_OFF) {
        switch_all(stat, is_on);
        return NULL;
    }
    bool is_switch = mark->kind != MARK_REGION_BEGIN && mark->kind != MARK_REGION_END;
    stat->has_task_switches |= is_switch;
    if (is_switch || stat->processes.processes.count)
        process_counters_find_children(&stat->processes);
    if (mark->kind != MARK_PROCESS_ON && mark->kind != MARK_PROCESS_OFF)
        return thread_counters_mark(&stat->threads, mark);
    thread_counters_overrule(&stat->threads, mark->pid);
    return process_counters_switch(&stat->processes, mark->pid, is_on);
}

void stat_run_mark(void *context, const struct mark_record *mark, uint64_t time)
{
    (void)time;
    struct stat_run *stat = context;
    LOCK_SCOPE(&stat->mutex);
    if (!stat->error && !stat->stop)
        stat->error = error_in("cannot follow the program's regions", follow_mark(stat, mark));
}

struct error *stat_run_stop(struct stat_run *stat)
{
    LOCK_SCOPE(&stat->mutex);
    stat->stop = clock_ns(CLOCK_MONOTONIC);
    switch_sets(stat, false);
    thread_counters_settle(&stat->threads);
    process_counters_settle(&stat->processes);
    return TAKE(stat->error);
}

static void copy_readings(readings *copy, const readings *original, size_t count)
{
    readings_reset(copy, count);
    readings_add_change(copy, &(readings){0}, original);
}

static struct count_snapshot take_snapshot(struct stat_run *stat)
{
    uint64_t now = stat->stop ?: clock_ns(CLOCK_MONOTONIC);
    struct count_snapshot snapshot = {
        .elapsed = now - stat->start,
        .measured = stat->measured + (stat->processes.all_are_off ? 0 : now - stat->switched_on_at),
    };
    if (!stat->stop) {
        thread_counters_settle(&stat->threads);
        process_counters_settle(&stat->processes);
    }
    size_t count = stat->events->count;
    vector_each(set, &stat->sets) {
        readings *read = vector_at(&snapshot.sets, snapshot.sets.count);
        readings_reset(read, count);
        counter_set_read(set, read);
    }
    copy_readings(&snapshot.corrections.added, &stat->corrections.added, count);
    copy_readings(&snapshot.corrections.removed, &stat->corrections.removed, count);
    return snapshot;
}

static struct count_row *add_row_for_set(const struct stat_run *stat, struct counts *counts,
                                         size_t index)
{
    const struct counter_set *set = &stat->sets.items[index];
    char *name = stat->thread_names.count ? xstrdup(stat->thread_names.items[index]) : NULL;
    struct count_row *row = count_rows_add(&counts->parts, name, stat->events->count);
    row->tid = set->tid;
    row->cpu = set->cpu;
    return row;
}

/* `removed` is scaled apart from the rest: it was counted with another share of the counters. */
static void add_to_row(const struct stat_run *stat, struct count_row *row, const readings *counted,
                       const readings *removed)
{
    bool are_of_tasks = !stat->targets->is_system_wide;
    for (size_t i = 0; i < counted->count; i++) {
        const struct event_spec *spec = stat->events->items[i].spec;
        struct count *count = &row->counts.items[i];
        count->is_elsewhere = true;
        vector_each(cpu, &stat->cpus)
            if ((row->cpu < 0 || row->cpu == (int)*cpu) && event_spec_runs_on(spec, (int)*cpu))
                count->is_elsewhere = false;
        struct estimate estimate = readings_estimate(stat->events, counted, i, are_of_tasks);
        if (removed) {
            struct estimate less = readings_estimate(stat->events, removed, i, are_of_tasks);
            estimate.value = MAX(estimate.value - less.value, 0);
            estimate.running = less.possible && !less.running ? 0 : estimate.running;
        }
        if (stat->was_ever_on)
            count_add(count, estimate);
    }
}

static void add_change(const struct stat_run *stat, const struct count_snapshot *from,
                       const struct count_snapshot *to, struct counts *counts)
{
    OWNED(vector) readings sum = {0}, removed = {0};
    for (size_t i = 0; i < to->sets.count; i++) {
        const readings *earlier = from->sets.count ? &from->sets.items[i] : &(readings){0};
        OWNED(vector) readings change = {0};
        readings_add_change(&change, earlier, &to->sets.items[i]);
        readings_add_change(&sum, earlier, &to->sets.items[i]);
        if (stat->split && stat->sets.items[i].events)
            add_to_row(stat, add_row_for_set(stat, counts, i), &change, NULL);
    }
    readings_add_change(&sum, &from->corrections.added, &to->corrections.added);
    readings_add_change(&removed, &from->corrections.removed, &to->corrections.removed);
    counts->events = stat->events;
    add_to_row(stat, count_rows_add(&counts->total, NULL, stat->events->count), &sum, &removed);
    spread_add(&counts->elapsed, (double)(to->elapsed - from->elapsed));
    if (!stat->has_task_switches)
        spread_add(&counts->measured, (double)(to->measured - from->measured));
}

void stat_run_take_interval(struct stat_run *stat, struct counts *counts)
{
    LOCK_SCOPE(&stat->mutex);
    struct count_snapshot now = take_snapshot(stat);
    add_change(stat, &stat->interval_start, &now, counts);
    counts->end = now.elapsed;
    snapshot_cleanup(&stat->interval_start);
    stat->interval_start = now;
}

uint64_t stat_run_task_time(struct stat_run *stat)
{
    LOCK_SCOPE(&stat->mutex);
    uint64_t time = 0;
    vector_each(set, &stat->sets)
        time += counter_set_task_time(set);
    return time;
}

void stat_run_take_total(struct stat_run *stat, struct counts *counts)
{
    LOCK_SCOPE(&stat->mutex);
    OWNED(snapshot) struct count_snapshot now = take_snapshot(stat);
    add_change(stat, &(struct count_snapshot){0}, &now, counts);
}
