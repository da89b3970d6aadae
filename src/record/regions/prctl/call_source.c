#include "record/regions/prctl/call_source.h"

#include "base/notes.h"
#include "base/text.h"
#include "object/elf/elf_file.h"
#include "record/regions/prctl/region_signs.h"
#include "record/tasks/running.h"

#include <errno.h>
#include <sys/prctl.h>

static bool are_calls_asked_for(const struct region_settings *settings)
{
    return settings->calls != CALLS_IF_HARMLESS || settings->starts_paused ||
           settings->has_thread_scope;
}

static struct error *do_without(const struct region_plan *plan, const char *reason)
{
    const struct region_settings *settings = plan->settings;
    if (settings->starts_paused && !settings->control && !settings->window_count)
        return error_new(ERROR_UNSUPPORTED,
                         "--paused would measure nothing: prctl calls cannot be followed %s; use "
                         "--control fifo:FILE",
                         reason);
    note_tell(plan->notify, "prctl switches and named regions cannot be followed %s", reason);
    return NULL;
}

static struct error *open_watch(struct call_source *source, const struct region_plan *plan,
                                u32_vector *links)
{
    struct prctl_watch_plan wanted = {plan->targets, plan->workload ? plan->workload->pid : 0,
                                      plan->has_tracer, plan->holds_threads};
    return prctl_watch_open(&source->watch, &wanted, links);
}

static void note_program(struct call_source *source, int pid, bool only_if_32bit)
{
    OWNED(free) char *link = xformat("/proc/%d/exe", pid);
    OWNED(free)
    char *path = !only_if_32bit || elf_file_is_32bit(link) ? realpath(link, NULL) : NULL;
    if (path)
        note_add(&source->unseen_files, "%s", path);
}

static struct error *open_on_running(struct call_source *source, const struct region_plan *plan,
                                     u32_vector *links)
{
    /* No thread of it could be held, so every named region would be seen late. */
    if (plan->has_tracer && !are_calls_asked_for(plan->settings))
        return NULL;
    const char *obstacle = plan->targets->tids.count    ? "with -t"
                           : !plan->targets->pids.count ? "with -a, -C or -G"
                           : plan->settings->calls == CALLS_BY_FILTER
                               ? "by a filter in a process that is already running"
                               : plan->obstacle;
    OWNED(error_free) struct error *refusal = obstacle ? NULL : open_watch(source, plan, links);
    if (!obstacle && !refusal)
        vector_each(pid, &plan->targets->pids)
            note_program(source, (int)*pid, true);
    if ((!obstacle && !refusal) || !are_calls_asked_for(plan->settings))
        return NULL;
    OWNED(free)
    char *reason = refusal ? xformat("in a process that is already running (%s)", refusal->message)
                           : xstrdup(obstacle);
    return do_without(plan, reason);
}

static bool has_lost_privileges(const struct workload *workload)
{
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 &&
           task_status_number(workload->pid, "NoNewPrivs", 10);
}

static struct error *open_filter(struct call_source *source, const struct region_plan *plan,
                                 const char *program, bool may_drop_privileges)
{
    int fd = region_filter_is_possible()
                 ? workload_install_filter(plan->workload, may_drop_privileges)
                 : -1;
    if (fd < 0) {
        OWNED(free)
        char *reason = errno == EBUSY
                           ? xstrdup("under another seccomp listener, such as an outer Sonde")
                       : errno == EACCES ? xstrdup("in a setuid program, unless root measures it")
                       : errno == ENOSYS ? xstrdup("without the seccomp notifications of Linux 5.9")
                                         : xformat("without seccomp notifications (%m)");
        return do_without(plan, reason);
    }
    if (!are_calls_asked_for(plan->settings) && has_lost_privileges(plan->workload))
        note_tell(plan->notify,
                  "%s has regions, and following them stops sudo and other setuid programs "
                  "from working below it; --no-regions prevents that",
                  program);
    return region_listener_open(&source->listener, fd);
}

static struct error *open_on_program(struct call_source *source, const struct region_plan *plan,
                                     u32_vector *links)
{
    const struct region_settings *settings = plan->settings;
    const char *program = program_behind_wrappers(plan->workload->command);
    /* Reading the signs takes time, so it is put off where the tracepoint may do without them. */
    struct region_signs signs =
        plan->has_tracer ? region_signs_of(program) : (struct region_signs){0};
    /* Holding a thread takes ptrace, and a thread has one tracer. */
    bool could_watch = settings->calls != CALLS_BY_FILTER && !settings->function &&
                       !signs.uses_header && !escapes_tracepoint(program);
    if (could_watch && succeeded(open_watch(source, plan, links)))
        return NULL;
    if (are_calls_asked_for(settings))
        return open_filter(source, plan, program, true);
    if (!plan->has_tracer)
        signs = region_signs_of(program);
    /* With --region-function, the function alone decides what is measured. */
    if (signs.uses_header || (signs.switches_events && !settings->function))
        return open_filter(source, plan, program, !signs.is_privileged);
    if (signs.may_switch && !settings->function)
        note_tell(plan->notify,
                  "%s calls prctl for a purpose that Sonde cannot tell; if that is to switch "
                  "measuring on and off, give --regions",
                  program);
    return NULL;
}

struct error *call_source_open(struct call_source *source, const struct region_plan *plan,
                               u32_vector *links)
{
    if (plan->settings->calls == CALLS_NEVER)
        return NULL;
    return (plan->workload ? open_on_program : open_on_running)(source, plan, links);
}

void call_source_note_setuid(struct call_source *source, int pid)
{
    if (source->watch.helper.pid)
        note_program(source, pid, false);
}

static void tell_of_unseen_files(struct call_source *source, const struct region_plan *plan)
{
    vector_each(path, &source->unseen_files) {
        struct region_signs signs = region_signs_of(*path);
        if (signs.uses_header || signs.switches_events || signs.may_switch)
            note_tell(plan->notify,
                      "%s is 32-bit or setuid, so any prctl switches and named regions in it "
                      "were missed%s",
                      *path, plan->workload ? "; --seccomp-regions follows them" : "");
    }
    strings_cleanup(&source->unseen_files);
}

uint64_t call_source_stop(struct call_source *source, const struct region_plan *plan)
{
    region_listener_hand_over(&source->listener);
    struct prctl_watch_flaws flaws = prctl_watch_stop(&source->watch, &source->unseen_files);
    tell_of_unseen_files(source, plan);
    const char *advice = plan->workload ? "; --seccomp-regions is exact" : "";
    if (flaws.has_died)
        note_tell(plan->notify, "the prctl-watch process was killed, so later prctl switches and "
                                "named regions were missed");
    if (flaws.lost_calls)
        note_tell(plan->notify, "%s prctl switches or edges of named regions were lost%s",
                  text_of_count(flaws.lost_calls).text, advice);
    if (flaws.late_calls)
        note_tell(plan->notify,
                  "%s of %s prctl switches or edges of named regions were seen only after "
                  "the thread had run on, so their figures may be off%s",
                  text_of_count(flaws.late_calls).text, text_of_count(flaws.calls).text, advice);
    if (source->watch.has_missed_regions)
        note_tell(plan->notify,
                  "named regions were missed in a traced program that has version 1 of "
                  "<sonde/region.h>; build it with the current one%s",
                  plan->workload ? ", or give --seccomp-regions" : "");
    source->watch.has_missed_regions = false;
    return flaws.lost_calls + flaws.late_calls + flaws.has_died;
}

void call_source_cleanup(struct call_source *source)
{
    prctl_watch_cleanup(&source->watch);
    region_listener_cleanup(&source->listener);
}
