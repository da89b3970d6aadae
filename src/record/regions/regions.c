#include "record/regions/regions.h"

#include "base/map.h"
#include "base/notes.h"
#include "os/clock.h"
#include "os/parallel.h"
#include "os/promptness.h"
#include "record/regions/control.h"
#include "record/regions/function_watch.h"
#include "record/regions/prctl/call_source.h"
#include "record/regions/prctl/region_calls.h"
#include "record/settings/mark_link.h"
#include "record/tasks/running.h"
#include "record/tracer/tracer_process.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

struct regions {
    struct region_plan plan;
    struct call_source calls;
    struct control control;
    struct function_watch *watch;
    int watch_link; /* the tracer's end */
    struct tracer_process tracer;
    u32_vector links; /* of the function watch, or else of the prctl watch */

    pthread_mutex_t links_mutex; /* held while reading them, so that marks keep their order */
    pthread_mutex_t mutex;
    mark_handler *handler; /* NULL before the start and after the stop */
    void *context;
    bool was_switched_on;

    pthread_t thread;
    int stop_request; /* -1 unless the thread runs */
    /* The thread's own. */
    struct map pids; /* by tid */
    uint64_t started_at;
    size_t edges_passed; /* each window has two */
};

static void deliver(void *context, const struct mark_record *mark, uint64_t time)
{
    struct regions *regions = context;
    LOCK_SCOPE(&regions->mutex);
    regions->was_switched_on |=
        mark->kind == MARK_THREAD_ON || mark->kind == MARK_PROCESS_ON || mark->kind == MARK_ALL_ON;
    if (regions->handler)
        regions->handler(regions->context, mark, time);
}

static void switch_all(struct regions *regions, bool is_on)
{
    deliver(regions, &(struct mark_record){is_on ? MARK_ALL_ON : MARK_ALL_OFF, -1, -1, .name = ""},
            clock_ns(CLOCK_MONOTONIC));
}

static int32_t process_of(struct regions *regions, int32_t tid)
{
    uint32_t *pid = map_slot(&regions->pids, (uint32_t)tid);
    /* The tid may have passed to another process since. */
    if (!*pid || (tgkill((pid_t)*pid, tid, 0) != 0 && errno == ESRCH))
        *pid = (uint32_t)(thread_process(tid) ?: tid);
    return (int32_t)*pid;
}

/* False for a request from a later version of the header. */
static bool hear_call(struct regions *regions, const struct seccomp_notif *notice)
{
    int32_t tid = (int32_t)notice->pid;
    struct region_call call = {process_of(regions, tid), .tid = tid};
    memcpy(call.arguments, notice->data.args, sizeof(call.arguments));
    if (regions->watch && !region_call_is_request(&call)) /* the function alone decides */
        return true;
    char name[MAX_REGION_NAME + 1];
    struct mark_record mark;
    if (!region_call_to_mark(&call, regions->plan.settings->has_thread_scope, name, &mark))
        return false;
    deliver(regions, &mark, clock_ns(CLOCK_MONOTONIC));
    return true;
}

static bool serve_link(struct regions *regions, int link)
{
    LOCK_SCOPE(&regions->links_mutex);
    return regions->watch
               ? mark_link_serve(link, deliver, regions)
               : prctl_watch_serve(&regions->calls.watch, link,
                                   regions->plan.settings->has_thread_scope, deliver, regions);
}

void regions_catch_up(struct regions *regions)
{
    vector_each(link, &regions->links)
        serve_link(regions, (int)*link);
}

static void obey_control(struct regions *regions)
{
    enum control_command command;
    if (!control_next(&regions->control, &command))
        return;
    if (command == CONTROL_ENABLE || command == CONTROL_DISABLE)
        switch_all(regions, command == CONTROL_ENABLE);
    else if (command == CONTROL_OTHER)
        note_tell(regions->plan.notify, "--control takes enable, disable, ping and stop, not '%s'",
                  regions->control.line);
    control_acknowledge(&regions->control);
    if (command == CONTROL_STOP)
        workload_ask_to_stop();
}

/* Switches at the edges of windows that are due. Returns the milliseconds to the next, or -1. */
static int follow_windows(struct regions *regions)
{
    for (; regions->edges_passed < 2 * regions->plan.settings->window_count;
         regions->edges_passed++) {
        const struct range *window = &regions->plan.settings->windows[regions->edges_passed / 2];
        bool opens = regions->edges_passed % 2 == 0;
        uint64_t edge = opens ? window->first : window->last;
        uint64_t now = (clock_ns(CLOCK_MONOTONIC) - regions->started_at) / NS_PER_MS;
        if (edge > now)
            return (int)MIN(edge - now, INT32_MAX);
        switch_all(regions, opens);
    }
    return -1;
}

static void *serve(void *argument)
{
    enum { CALLS, COMMANDS, STOP, LINKS };
    struct regions *regions = argument;
    struct region_listener *listener = &regions->calls.listener;
    ask_for_prompt_wakeups();
    OWNED(vector) VECTOR(struct pollfd) list = {0};
    vector_push(&list, {listener->fd, POLLIN, 0});
    vector_push(&list, {-1, POLLIN, 0});
    vector_push(&list, {regions->stop_request, POLLIN, 0});
    vector_each(link, &regions->links)
        vector_push(&list, {(int)*link, POLLIN, 0});
    for (struct pollfd *wanted = list.items; !wanted[STOP].revents;) {
        wanted[COMMANDS].fd = regions->control.commands;
        if (poll(wanted, list.count, follow_windows(regions)) <= 0)
            continue;
        if (wanted[CALLS].revents & POLLIN && region_listener_receive(listener))
            region_listener_answer(listener, hear_call(regions, listener->call));
        if (wanted[CALLS].revents & POLLHUP)
            wanted[CALLS].fd = -1;
        for (size_t i = LINKS; i < list.count; i++)
            if (wanted[i].revents && !serve_link(regions, wanted[i].fd))
                wanted[i].fd = -1;
        if (wanted[COMMANDS].revents)
            obey_control(regions);
    }
    return NULL;
}

static struct error *watch_function(struct regions *regions)
{
    const struct region_plan *plan = &regions->plan;
    int link;
    TRY(mark_link_open(&link, &regions->watch_link));
    vector_push(&regions->links, (uint32_t)link);
    regions->watch =
        function_watch_new(plan->settings->function, regions->watch_link, plan->holds_threads);
    struct trace_plan tracing = {plan->workload->pid, plan->workload->name,
                                 .observers[1] = regions_observer(regions)};
    return plan->has_tracer
               ? NULL
               : error_in("--region-function", tracer_process_start(&regions->tracer, &tracing));
}

struct error *regions_open(const struct region_plan *plan, struct regions **result)
{
    const struct region_settings *settings = plan->settings;
    OWNED(regions_free) struct regions *regions = xmalloc(sizeof(*regions));
    *regions = (struct regions){.plan = *plan,
                                .calls = CALL_SOURCE_INIT,
                                .control = CONTROL_INIT,
                                .watch_link = -1,
                                .tracer = TRACER_PROCESS_INIT,
                                .links_mutex = PTHREAD_MUTEX_INITIALIZER,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .stop_request = -1};
    if (settings->function && !plan->workload)
        return error_new(ERROR_USAGE, "--region-function needs a program to start");
    if (settings->control)
        TRY(control_open(&regions->control, settings->control));
    TRY(call_source_open(&regions->calls, plan, &regions->links));
    if (settings->function)
        TRY(watch_function(regions));
    *result = TAKE(regions);
    return NULL;
}

static bool can_mark(const struct regions *regions)
{
    return regions->calls.listener.fd >= 0 || regions->links.count ||
           region_settings_start_off(regions->plan.settings) || regions->plan.settings->control;
}

struct trace_observer regions_observer(const struct regions *regions)
{
    return regions->watch ? *function_watch_observer(regions->watch) : (struct trace_observer){0};
}

struct error *regions_start(struct regions *regions, mark_handler *handler, void *context)
{
    regions->context = context;
    regions->handler = handler;
    if (region_settings_start_off(regions->plan.settings))
        switch_all(regions, false);
    if (!can_mark(regions))
        return NULL;
    regions->stop_request = eventfd(0, EFD_CLOEXEC);
    if (regions->stop_request < 0)
        return error_errno("cannot prepare for regions");
    regions->started_at = clock_ns(CLOCK_MONOTONIC);
    regions->thread = thread_start(serve, regions);
    return NULL;
}

void regions_note_setuid(struct regions *regions, int pid)
{
    call_source_note_setuid(&regions->calls, pid);
}

static void explain_outcome(const struct regions *regions)
{
    const struct region_settings *settings = regions->plan.settings;
    if (!regions->watch && region_settings_start_off(settings) && !regions->was_switched_on) {
        note_tell(regions->plan.notify, "nothing was measured: %s",
                  settings->window_count ? "the run ended before the delay of -D"
                  : settings->control
                      ? "no enable came through --control"
                      : "the program never called prctl(PR_TASK_PERF_EVENTS_ENABLE)");
    }
}

uint64_t regions_stop(struct regions *regions)
{
    if (regions->stop_request >= 0) {
        eventfd_write(regions->stop_request, 1);
        pthread_join(regions->thread, NULL);
        close_cleanup(&regions->stop_request);
    }
    regions_catch_up(regions);
    vector_each(link, &regions->links)
        shutdown((int)*link, SHUT_RDWR);
    tracer_process_finish(&regions->tracer, regions->plan.notify);
    uint64_t inexact_calls = call_source_stop(&regions->calls, &regions->plan);
    const struct workload *workload = regions->plan.workload;
    LOCK_SCOPE(&regions->mutex);
    if (TAKE(regions->handler) && (!workload || workload->has_started))
        explain_outcome(regions);
    return inexact_calls;
}

void regions_free(struct regions *regions)
{
    if (!regions)
        return;
    regions_stop(regions);
    tracer_process_cleanup(&regions->tracer);
    function_watch_free(regions->watch);
    close_cleanup(&regions->watch_link);
    call_source_cleanup(&regions->calls);
    vector_each(link, &regions->links)
        close((int)*link);
    vector_free(&regions->links);
    control_cleanup(&regions->control);
    map_cleanup(&regions->pids);
    free(regions);
}
