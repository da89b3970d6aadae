#include "stat/counting.h"

#include "os/clock.h"
#include "record/events/tracepoint_hold.h"
#include "record/regions/regions.h"
#include "record/tasks/cpu_usage.h"
#include "record/workload/workload.h"
#include "stat/count_runs.h"

#include <poll.h>
#include <sys/resource.h>

struct counting_run {
    const struct count_settings *settings;
    struct stat_run *stat;
    struct workload workload;
    struct cpu_usage usage;
    uint64_t intervals;
    bool reached_limit;
};

static void report_interval(struct counting_run *run)
{
    OWNED(counts) struct counts counts = {0};
    stat_run_take_interval(run->stat, &counts);
    if (!run->settings->on_interval(run->settings->context, &counts) && !run->settings->command)
        workload_ask_to_stop();
    run->intervals++;
}

static bool has_all_intervals(const struct counting_run *run)
{
    return run->intervals && run->intervals == run->settings->max_intervals;
}

static void sleep_until(const struct counting_run *run, uint64_t time)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), wait = time > now ? time - now : 0;
    if (targets_has_tasks(&run->settings->targets))
        wait = MIN(wait, TARGETS_POLL_MS * NS_PER_MS);
    struct timespec timeout = timespec_of(wait);
    ppoll(&(struct pollfd){run->workload.signals, POLLIN, 0}, 1, &timeout, NULL);
}

static void wait_for_end(struct counting_run *run)
{
    const struct count_settings *settings = run->settings;
    uint64_t start = clock_ns(CLOCK_MONOTONIC), period = settings->interval_ns;
    uint64_t end =
        settings->targets.duration_ns ? start + settings->targets.duration_ns : INT64_MAX;
    for (uint64_t tick = period ? start + period : INT64_MAX; !run->reached_limit;) {
        sleep_until(run, MIN(tick, end));
        cpu_usage_poll(&run->usage);
        if (workload_check(&run->workload))
            return;
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (period && now >= tick && now < end) {
            report_interval(run);
            tick += ((now - tick) / period + 1) * period;
        }
        run->reached_limit =
            now >= end || has_all_intervals(run) || targets_have_ended(&settings->targets);
    }
}

static int end_program(struct counting_run *run, const struct rusage *before, struct counts *counts)
{
    int status = workload_terminate(&run->workload);
    struct rusage after;
    if (!targets_are_given(&run->settings->targets) && getrusage(RUSAGE_CHILDREN, &after) == 0) {
        spread_add(&counts->user,
                   (double)(timeval_ns(after.ru_utime) - timeval_ns(before->ru_utime)));
        spread_add(&counts->system,
                   (double)(timeval_ns(after.ru_stime) - timeval_ns(before->ru_stime)));
        spread_add(&counts->switches, (double)(after.ru_nvcsw + after.ru_nivcsw - before->ru_nvcsw -
                                               before->ru_nivcsw));
        spread_add(&counts->faults, (double)(after.ru_minflt - before->ru_minflt));
        uint64_t followed = stat_run_task_time(run->stat);
        if (followed)
            spread_add(&counts->followed, (double)followed);
    }
    return status;
}

/* Only the time of children can be missed in bulk, so no more than that is held against the counts.
 */
static void account_for_attached(struct counting_run *run, struct attached_use use,
                                 struct counts *counts)
{
    uint64_t reaped = use.reaped.user + use.reaped.system;
    uint64_t followed = reaped ? stat_run_task_time(run->stat) : 0;
    if (!followed)
        return;
    spread_add(&counts->attached, (double)(MIN(use.own.user + use.own.system, followed) + reaped));
    spread_add(&counts->followed, (double)followed);
}

static struct error *measure(struct counting_run *run, struct counts *counts, int *status)
{
    const struct count_settings *settings = run->settings;
    OWNED(regions_free) struct regions *regions = NULL;
    struct region_plan plan = {&settings->regions,
                               &settings->targets,
                               targets_are_given(&settings->targets) ? NULL : &run->workload,
                               settings->split == SPLIT_BY_THREAD ? "with --per-thread" : NULL,
                               .holds_threads = true,
                               .notify = settings->notify};
    TRY(regions_open(&plan, &regions));
    if (region_settings_start_off(&settings->regions))
        stat_run_mark(run->stat, &(struct mark_record){MARK_ALL_OFF, -1, -1, .name = ""}, 0);
    struct rusage before;
    getrusage(RUSAGE_CHILDREN, &before);
    OWNED(strings) string_vector notes = {0};
    TRY(stat_run_open(run->stat, &settings->targets, run->workload.pid,
                      settings->regions.control || settings->regions.window_count, &notes));
    vector_each(note, &notes)
        settings->notify(*note);
    /* Only now, so that the control channel acknowledges nothing before the events are open. */
    TRY(regions_start(regions, stat_run_mark, run->stat));
    /* Before the command, which may make the process start a child. */
    if (settings->targets.pids.count)
        cpu_usage_start(&run->usage, &settings->targets, NULL, NULL, NULL);
    struct error *error = workload_start(&run->workload);
    if (error) {
        cpu_usage_cleanup(&run->usage);
        *status = run->workload.status;
        return error;
    }
    if (settings->runs == 1)
        workload_release_descriptors(&run->workload);
    wait_for_end(run);
    struct attached_use attached = cpu_usage_of_attached(&run->usage);
    cpu_usage_cleanup(&run->usage);
    error = stat_run_stop(run->stat);
    account_for_attached(run, attached, counts);
    if (settings->interval_ns && !has_all_intervals(run))
        report_interval(run);
    stat_run_take_total(run->stat, counts);
    int own_status = settings->command ? end_program(run, &before, counts) : 0;
    bool was_interrupted = run->workload.was_interrupted;
    counts->inexact_region_calls = regions_stop(regions);
    *status = was_interrupted && own_status < 0 ? own_status : *status ?: own_status;
    counts->status = was_interrupted && settings->runs > 1 ? RUN_INTERRUPTED
                     : own_status                          ? run->workload.status
                                                           : 0;
    return error;
}

/* Waiting is pointless when a user may count nothing on the targets. */
static struct error *check_permission(const counted_events *events)
{
    const char *refusal = NULL;
    vector_each(event, events) {
        if (!event->problem)
            return NULL;
        refusal = refusal ?: event->is_forbidden ? event->problem : NULL;
    }
    return refusal ? error_new(ERROR_SYSTEM, "%s", refusal) : NULL;
}

static struct error *choose_events(struct count_settings *settings, counted_events *events)
{
    raise_open_file_limit(); /* each tracepoint holds a file from here on */
    OWNED(vector) u32_vector cpus = {0};
    if (settings->targets.is_system_wide)
        targets_cpus(&settings->targets, &cpus);
    counted_events_choose(events, &settings->events, targets_sample_task(&settings->targets, 0),
                          cpus.count ? (int)cpus.items[0] : -1);
    tracepoints_hold_past_exit(&settings->events);
    return targets_are_given(&settings->targets) ? check_permission(events) : NULL;
}

struct error *count_events(struct count_settings *settings, counted_events *events,
                           struct counts *counts, struct stat_run **last_run, int *status)
{
    TRY(targets_check(&settings->targets));
    struct error *error = NULL;
    OWNED(count_runs) count_runs runs = {0};
    for (uint64_t done = 0; done < settings->runs; done++) {
        stat_run_free(*last_run);
        struct counting_run run = {.settings = settings,
                                   .workload = WORKLOAD_INIT(settings->notify)};
        error = workload_prepare(&run.workload, settings->command);
        /* Only now, since the program must keep the limit on files that Sonde was given. */
        if (!done && !error)
            error = choose_events(settings, events);
        OWNED(counts) struct counts counted = {0};
        *last_run = run.stat = stat_run_new(events, settings->split, &counted.regions);
        error = error ?: measure(&run, &counted, status);
        stat_run_end_regions(run.stat);
        count_runs_add(&runs, &counted);
        workload_cleanup(&run.workload);
        if (error || run.workload.was_interrupted || workload_interrupt_is_pending() ||
            targets_have_ended(&settings->targets))
            break;
    }
    count_runs_choose(&runs, counts);
    return error;
}
