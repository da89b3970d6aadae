#include "record/recorder.h"

#include "base/notes.h"
#include "os/clock.h"
#include "os/host.h"
#include "record/samplers/perf/attach.h"
#include "record/samplers/perf/cpu_gaps.h"
#include "record/events/event_open.h"
#include "record/samplers/ptrace/ptrace_sampler.h"
#include "record/tasks/target_ends.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

enum ending {
    STILL_RECORDING,
    ENDED_BY_PROGRAM,
    ENDED_BY_USER,
    ENDED_BY_DURATION,
    ENDED_WITH_TARGETS,
};

struct record_run {
    const struct record_settings *settings;
    struct workload *workload;
    struct regions *regions;
    int signals; /* those that the workload does not take */
    uint64_t stops_at, switches_at, checks_targets_at;
    bool uses_ptrace;
    enum ending ending;
    struct cpu_usage usage;
    struct target_ends target_ends;
};

static bool switches_on_signal(const struct record_settings *settings)
{
    return settings->overwrite_size || settings_switch_output(settings);
}

static struct error *take_over_signals(struct record_run *run)
{
    sigset_t ours;
    sigemptyset(&ours);
    if (switches_on_signal(run->settings))
        sigaddset(&ours, SIGUSR2);
    sigprocmask(SIG_BLOCK, &ours, NULL);
    run->signals = signalfd(-1, &ours, SFD_CLOEXEC | SFD_NONBLOCK);
    return run->signals < 0 ? error_errno("cannot wait for signals") : NULL;
}

static void tell_plan(const struct record_settings *settings, const struct event_plan *plan)
{
    vector_each(note, &plan->notes)
        settings->notify(*note);
    if (!plan->samples_kernel || host_shows_kernel_addresses())
        return;
    OWNED(free) char *why = host_why_addresses_are_hidden();
    note_tell(settings->notify, "kernel names will be missing: %s", why);
}

/* NULL if the ptrace sampler can do what is asked. */
static const char *beyond_ptrace(const struct record_settings *settings)
{
    const struct targets *targets = &settings->targets;
    if (targets->is_system_wide || targets->cpus.count || targets->cgroup)
        return "-a, -C or -G";
    if (settings->off_cpu)
        return "--off-cpu";
    if (settings->stacks == STACKS_LBR)
        return "--call-graph lbr";
    if (settings->branch_sampler == BRANCHES_BY_HARDWARE)
        return "--branch-sampler hardware";
    vector_each(event, &settings->events) {
        if (!attr_is_clock(&event->attr) || settings->events.count > 1)
            return "any event but one clock";
        if (event->attr.exclude_user)
            return "an event that leaves out user space";
    }
    return NULL;
}

/* Why even the most modest event is refused; NULL if it is not. */
static struct error *why_perf_is_forbidden(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = PERF_ATTR_SIZE_VER7,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    OWNED(close) int fd = event_open(&attr, 0, -1, -1);
    return fd < 0 && (event_is_forbidden(errno) || errno == ENOSYS)
               ? event_refusal("perf_event_open", &attr, errno)
               : NULL;
}

/* Says why, if it is so. */
static bool must_fall_back(const struct record_settings *settings)
{
    OWNED(error_free) struct error *refusal = why_perf_is_forbidden();
    if (refusal)
        note_tell(settings->notify, "falling back to ptrace: %s", refusal->message);
    else if (settings->branch_sample_type && !has_branch_hardware())
        note_tell(settings->notify,
                  "this machine has no LBR or BRBE, so branches are followed in software");
    else
        return false;
    return true;
}

static struct error *choose_sampler(const struct record_settings *settings, bool *uses_ptrace)
{
    const char *obstacle = beyond_ptrace(settings);
    const char *demand = settings->sampler == SAMPLER_PTRACE ? "--sampler ptrace"
                         : settings->branch_sampler == BRANCHES_BY_SOFTWARE
                             ? "--branch-sampler software"
                             : NULL;
    if (demand && obstacle)
        return error_new(ERROR_USAGE, "%s cannot record with %s", demand, obstacle);
    /* Tasks that Sonde did not start are traced only if nothing else could give what is asked. */
    bool is_uninvited = targets_has_tasks(&settings->targets) && !settings->branch_sample_type;
    *uses_ptrace = demand || (!obstacle && !is_uninvited && settings->sampler != SAMPLER_PERF &&
                              must_fall_back(settings));
    return NULL;
}

static uint64_t after(uint64_t time, uint64_t interval)
{
    return interval ? time + interval : UINT64_MAX;
}

static void check_for_news(struct record_run *run, struct record_writer *writer)
{
    const struct record_settings *settings = run->settings;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    workload_check(run->workload);
    for (struct signalfd_siginfo signal;
         read(run->signals, &signal, sizeof(signal)) == sizeof(signal);)
        record_writer_switch_at(writer, now = clock_ns(CLOCK_MONOTONIC));
    bool looks = now >= run->checks_targets_at;
    if (looks) {
        run->checks_targets_at = now + TARGETS_POLL_MS * NS_PER_MS;
        cpu_usage_poll(&run->usage);
    }
    if (run->workload->has_ended) {
        run->ending = ENDED_BY_PROGRAM;
    } else if (run->workload->must_stop) {
        run->ending = ENDED_BY_USER;
    } else if (now >= run->stops_at) {
        run->ending = ENDED_BY_DURATION;
    } else if (looks && targets_have_ended(&settings->targets)) {
        run->ending = ENDED_WITH_TARGETS;
    } else if (now >= run->switches_at) {
        record_writer_switch_at(writer, now);
        run->switches_at = MAX(run->switches_at + settings->switch_interval, now);
    }
}

static struct error *record_until_end(struct record_run *run, struct ring_reader *reader)
{
    const struct record_settings *settings = run->settings;
    reader->regions = run->regions;
    TRY(regions_start(run->regions, ring_reader_take_mark, reader));
    uint64_t attached_at = targets_are_given(&settings->targets) && !reader->ptrace
                               ? attach_start(reader, settings)
                               : 0;
    run->usage.polls_children = cpu_gaps_need_system_time(reader);
    cpu_usage_start(&run->usage, &settings->targets, reader->sampler, &reader->family);
    TRY(workload_start(run->workload));
    /* Only now, so that a mistyped command does not push an earlier recording aside. */
    TRY(record_writer_begin(reader->writer));
    if (!settings->sink)
        workload_release_descriptors(run->workload);
    if (!settings->command && !settings->targets.duration_ns && !settings->sink)
        note_tell(settings->notify, "recording; press Ctrl-C to stop");
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    run->stops_at = after(attached_at ?: now, settings->targets.duration_ns);
    run->switches_at = after(now, settings->switch_interval);
    int fds[] = {run->signals, run->workload->signals};
    while (!run->ending && !record_writer_has_failed(reader->writer)) {
        ring_reader_step(reader, fds, MIN(run->stops_at, run->switches_at));
        attach_catch_up(reader, settings);
        check_for_news(run, reader->writer);
    }
    return NULL;
}

static struct run_end how_it_ended(const struct record_run *run)
{
    const struct workload *program = run->workload;
    if (run->ending == STILL_RECORDING)
        return (struct run_end){0};
    /* The death of a server also ends the command that loads it, and that may be noticed first. */
    const struct targets *targets = &run->settings->targets;
    struct run_end of_targets = target_ends_read(&run->target_ends);
    if (run_end_is_failure(of_targets) || run->ending == ENDED_WITH_TARGETS)
        return of_targets;
    if (run->ending == ENDED_BY_DURATION)
        return (struct run_end){END_DURATION, .duration = targets->duration_ns};
    if (program->was_interrupted)
        return (struct run_end){.kind = program->pid ? END_INTERRUPTED : END_STOPPED};
    return program->fatal_signal ? (struct run_end){END_SIGNAL, .number = program->fatal_signal}
                                 : (struct run_end){END_EXIT, .number = program->status};
}

static struct error *record(struct record_run *run, struct record_summary *summary)
{
    OWNED(event_set) struct event_set sampler = {0};
    OWNED(ptrace_sampler_free) struct ptrace_sampler *ptrace = NULL;
    OWNED(record_writer_free) struct record_writer *writer = NULL;
    OWNED(ring_reader) struct ring_reader reader = {0};
    TRY(run->uses_ptrace ? ptrace_sampler_open(run->settings, run->workload, run->regions,
                                               &sampler.live, &ptrace)
                         : event_set_open(&sampler, run->settings, run->workload->pid));
    TRY(record_writer_new(run->settings, &sampler.live, &writer));
    tell_plan(run->settings, &sampler.plan);
    ring_reader_start(&reader, run->settings, &sampler, ptrace, writer);
    struct error *error = record_until_end(run, &reader);
    reader.losses.region_calls = regions_stop(run->regions);
    if (error)
        return error;
    uint64_t ended_at = clock_ns(CLOCK_MONOTONIC);
    int program = run->workload->has_ended ? 0 : run->workload->pid;
    struct cpu_use used = cpu_usage_read(&run->usage, program);
    summary->end = how_it_ended(run);
    ring_reader_finish(&reader);
    summary->cpu_coverage = cpu_gaps_find(&reader, used);
    summary->had_cramped_rings = sampler.rings.is_cramped;
    summary->losses = reader.losses;
    return record_writer_finish(writer, ended_at, summary);
}

static int await_program(const struct record_run *run, const struct error *error)
{
    struct workload *workload = run->workload;
    if (error && !run->ending && workload->has_started && workload->pid)
        note_tell(run->settings->notify, "recording has stopped (%s); %s runs on", error->message,
                  workload->name);
    return run->ending > ENDED_BY_PROGRAM ? workload_terminate(workload) : workload_wait(workload);
}

struct error *record_program(const struct record_settings *settings, struct record_summary *summary,
                             int *status)
{
    OWNED(workload) struct workload workload = WORKLOAD_INIT(settings->notify);
    workload.reserved_signals =
        (switches_on_signal(settings) ? signal_bit(SIGUSR2) : 0) |
        (settings->has_screen ? signal_bit(SIGTSTP) | signal_bit(SIGWINCH) : 0);
    struct record_run run = {settings, .workload = &workload};
    *summary = (struct record_summary){0};
    TRY(targets_check(&settings->targets));
    TRY(workload_prepare(&workload, settings->command));
    TRY(take_over_signals(&run));
    __attribute__((unused)) OWNED(close) int signals = run.signals;
    OWNED(regions_free) struct regions *regions = NULL;
    TRY(choose_sampler(settings, &run.uses_ptrace));
    /* Beside -p or -t, a command only says how long to record. */
    bool records_command = workload.pid && !targets_has_tasks(&settings->targets);
    TRY(regions_open(&(struct region_plan){&settings->regions, &settings->targets,
                                           records_command ? &workload : NULL,
                                           .has_tracer = run.uses_ptrace,
                                           .notify = settings->notify},
                     &regions));
    run.regions = regions;
    raise_open_file_limit();
    target_ends_watch(&run.target_ends, &settings->targets);
    struct error *error = record(&run, summary);
    target_ends_cleanup(&run.target_ends);
    cpu_usage_cleanup(&run.usage);
    *status = await_program(&run, error);
    return error;
}
