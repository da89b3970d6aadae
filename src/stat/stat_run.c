#include "stat/stat_run.h"

#include "os/clock.h"
#include "os/file.h"
#include "stat/thread_counters.h"

/* Everything as it stood at one time. Zero-initialised is the start. */
struct snapshot {
    uint64_t elapsed, measured;
    VECTOR(readings) sets;
    struct corrections corrections;
};

struct tally {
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
    struct snapshot interval_start;
    struct error *error;
};

struct tally *tally_new(counted_events *events, enum count_split split, count_rows *regions)
{
    struct tally *tally = xmalloc(sizeof(*tally));
    *tally = (struct tally){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .events = events,
        .split = split,
        .processes = {.events = events, .corrections = &tally->corrections},
        .threads = {.processes = &tally->processes, .regions = regions},
    };
    return tally;
}

static void snapshot_cleanup(struct snapshot *snapshot)
{
    vector_each(set, &snapshot->sets)
        vector_free(set);
    vector_free(&snapshot->sets);
    vector_free(&snapshot->corrections.added);
    vector_free(&snapshot->corrections.removed);
}

static void close_sets(void *context)
{
    struct tally *tally = context;
    counter_sets_cleanup(&tally->sets);
    strings_cleanup(&tally->thread_names);
}

void tally_end_regions(struct tally *tally)
{
    thread_counters_cleanup(&tally->threads);
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    process_counters_cleanup(&tally->processes);
    close_sets(tally);
    snapshot_cleanup(&tally->interval_start);
    vector_free(&tally->cpus);
    vector_free(&tally->corrections.added);
    vector_free(&tally->corrections.removed);
    error_free(tally->error);
    free(tally);
}

static enum counter_start start_of(const struct tally *tally)
{
    if (tally->processes.all_are_off)
        return tally->may_switch_all ? START_WHEN_SWITCHED : START_NEVER;
    return targets_are_given(tally->targets) ? START_WHEN_SWITCHED : START_AT_EXEC;
}

static struct error *open_target(void *context, const struct target *target)
{
    struct tally *tally = context;
    if (tally->split == SPLIT_BY_THREAD) {
        OWNED(free) char *path = xformat("/proc/%d/task/%d/comm", target->pid, target->tid);
        vector_push(&tally->thread_names, file_first_line(path) ?: xstrdup("?"));
    }
    vector_each(cpu, &tally->cpus)
        TRY(counter_set_open(vector_at(&tally->sets, tally->sets.count), tally->events, target,
                             (int)*cpu, start_of(tally)));
    return NULL;
}

static void switch_sets(struct tally *tally, bool is_on)
{
    vector_each(set, &tally->sets)
        counter_set_switch(set, is_on);
}

struct error *tally_open(struct tally *tally, const struct targets *targets, int program,
                         bool may_switch_all, string_vector *notes)
{
    LOCK_SCOPE(&tally->mutex);
    tally->may_switch_all = may_switch_all;
    tally->targets = targets;
    if (targets->is_system_wide)
        targets_cpus(targets, &tally->cpus);
    else
        vector_push(&tally->cpus, UINT32_MAX);
    TRY(targets_attach(targets, program,
                       &(struct attacher){open_target, close_sets, .context = tally}, notes));
    tally->was_ever_on = !tally->processes.all_are_off;
    if (tally->was_ever_on && targets_are_given(targets))
        switch_sets(tally, true);
    tally->start = tally->switched_on_at = clock_ns(CLOCK_MONOTONIC);
    tally->has_begun = true;
    return NULL;
}

static void switch_all(struct tally *tally, bool is_on)
{
    thread_counters_overrule(&tally->threads, -1);
    process_counters_cleanup(&tally->processes);
    if (is_on != tally->processes.all_are_off)
        return;
    tally->processes.all_are_off = !is_on;
    switch_sets(tally, is_on);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!is_on && tally->has_begun)
        tally->measured += now - tally->switched_on_at;
    tally->switched_on_at = now;
}

static struct error *follow_mark(struct tally *tally, const struct mark_record *mark)
{
    bool is_on =
        mark->kind == MARK_ALL_ON || mark->kind == MARK_PROCESS_ON || mark->kind == MARK_THREAD_ON;
    tally->was_ever_on |= is_on;
    if (mark->kind == MARK_ALL_ON || mark->kind == MARK_ALL_OFF) {
        switch_all(tally, is_on);
        return NULL;
    }
    bool is_switch = mark->kind != MARK_REGION_BEGIN && mark->kind != MARK_REGION_END;
    tally->has_task_switches |= is_switch;
    if (is_switch || tally->processes.processes.count)
        process_counters_find_children(&tally->processes);
    if (mark->kind != MARK_PROCESS_ON && mark->kind != MARK_PROCESS_OFF)
        return thread_counters_mark(&tally->threads, mark);
    thread_counters_overrule(&tally->threads, mark->pid);
    return process_counters_switch(&tally->processes, mark->pid, is_on);
}

void tally_mark(void *context, const struct mark_record *mark, uint64_t time)
{
    (void)time;
    struct tally *tally = context;
    LOCK_SCOPE(&tally->mutex);
    if (!tally->error && !tally->stop)
        tally->error = error_in("cannot follow the program's regions", follow_mark(tally, mark));
}

struct error *tally_stop(struct tally *tally)
{
    LOCK_SCOPE(&tally->mutex);
    tally->stop = clock_ns(CLOCK_MONOTONIC);
    switch_sets(tally, false);
    thread_counters_settle(&tally->threads);
    process_counters_settle(&tally->processes);
    return TAKE(tally->error);
}

static void copy_readings(readings *copy, const readings *original, size_t count)
{
    readings_reset(copy, count);
    readings_add_change(copy, &(readings){0}, original);
}

static struct snapshot take_snapshot(struct tally *tally)
{
    uint64_t now = tally->stop ?: clock_ns(CLOCK_MONOTONIC);
    struct snapshot snapshot = {
        .elapsed = now - tally->start,
        .measured =
            tally->measured + (tally->processes.all_are_off ? 0 : now - tally->switched_on_at),
    };
    if (!tally->stop) {
        thread_counters_settle(&tally->threads);
        process_counters_settle(&tally->processes);
    }
    size_t count = tally->events->count;
    vector_each(set, &tally->sets) {
        readings *read = vector_at(&snapshot.sets, snapshot.sets.count);
        readings_reset(read, count);
        counter_set_read(set, read);
    }
    copy_readings(&snapshot.corrections.added, &tally->corrections.added, count);
    copy_readings(&snapshot.corrections.removed, &tally->corrections.removed, count);
    return snapshot;
}

static struct count_row *add_row_for_set(const struct tally *tally, struct counts *counts,
                                         size_t index)
{
    const struct counter_set *set = &tally->sets.items[index];
    char *name = tally->thread_names.count ? xstrdup(tally->thread_names.items[index]) : NULL;
    struct count_row *row = count_rows_add(&counts->parts, name, tally->events->count);
    row->tid = set->tid;
    row->cpu = set->cpu;
    return row;
}

/* `removed` is scaled apart from the rest: it was counted with another share of the counters. */
static void add_to_row(const struct tally *tally, struct count_row *row, const readings *counted,
                       const readings *removed)
{
    bool are_of_tasks = !tally->targets->is_system_wide;
    for (size_t i = 0; i < counted->count; i++) {
        const struct event_spec *spec = tally->events->items[i].spec;
        struct count *count = &row->counts.items[i];
        count->is_elsewhere = true;
        vector_each(cpu, &tally->cpus)
            if ((row->cpu < 0 || row->cpu == (int)*cpu) && event_spec_runs_on(spec, (int)*cpu))
                count->is_elsewhere = false;
        struct estimate estimate = readings_estimate(tally->events, counted, i, are_of_tasks);
        if (removed) {
            struct estimate less = readings_estimate(tally->events, removed, i, are_of_tasks);
            estimate.value = MAX(estimate.value - less.value, 0);
            estimate.running = less.enabled && !less.running ? 0 : estimate.running;
        }
        if (tally->was_ever_on)
            count_add(count, estimate);
    }
}

static void add_change(const struct tally *tally, const struct snapshot *from,
                       const struct snapshot *to, struct counts *counts)
{
    OWNED(vector) readings sum = {0}, removed = {0};
    for (size_t i = 0; i < to->sets.count; i++) {
        const readings *earlier = from->sets.count ? &from->sets.items[i] : &(readings){0};
        OWNED(vector) readings change = {0};
        readings_add_change(&change, earlier, &to->sets.items[i]);
        readings_add_change(&sum, earlier, &to->sets.items[i]);
        if (tally->split && tally->sets.items[i].counters.count)
            add_to_row(tally, add_row_for_set(tally, counts, i), &change, NULL);
    }
    readings_add_change(&sum, &from->corrections.added, &to->corrections.added);
    readings_add_change(&removed, &from->corrections.removed, &to->corrections.removed);
    counts->events = tally->events;
    add_to_row(tally, count_rows_add(&counts->total, NULL, tally->events->count), &sum, &removed);
    spread_add(&counts->elapsed, (double)(to->elapsed - from->elapsed));
    if (!tally->has_task_switches)
        spread_add(&counts->measured, (double)(to->measured - from->measured));
}

void tally_take_interval(struct tally *tally, struct counts *counts)
{
    LOCK_SCOPE(&tally->mutex);
    struct snapshot now = take_snapshot(tally);
    add_change(tally, &tally->interval_start, &now, counts);
    counts->end = now.elapsed;
    snapshot_cleanup(&tally->interval_start);
    tally->interval_start = now;
}

uint64_t tally_task_time(struct tally *tally)
{
    LOCK_SCOPE(&tally->mutex);
    uint64_t time = 0;
    vector_each(set, &tally->sets)
        time += counter_set_task_time(set);
    return time;
}

void tally_take_total(struct tally *tally, struct counts *counts)
{
    LOCK_SCOPE(&tally->mutex);
    OWNED(snapshot) struct snapshot now = take_snapshot(tally);
    add_change(tally, &(struct snapshot){0}, &now, counts);
}
