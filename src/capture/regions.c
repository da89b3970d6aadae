#include "capture/regions.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/parallel.h"
#include "capture/control.h"
#include "capture/function_watch.h"
#include "capture/region_filter.h"
#include "capture/region_signs.h"
#include "capture/running.h"
#include "capture/task_memory.h"

#include <poll.h>
#include <signal.h>
#include <sonde/region.h>
#include <sys/eventfd.h>

enum { LONGEST_NAME = 255 };

struct regions {
    const struct region_settings *settings;
    struct workload *workload;
    void (*notify)(const char *message);
    bool shows_signs;
    struct region_listener listener;
    struct control control;
    struct function_watch *watch;
    bool is_watch_taken;
    struct tracer *tracer;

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

static PRINTF_LIKE(2) void tell(const struct regions *regions, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED(free) char *message = xvformat(format, arguments);
    va_end(arguments);
    regions->notify(message);
}

static void deliver(void *context, const struct mark_record *mark)
{
    struct regions *regions = context;
    LOCK_SCOPE(&regions->mutex);
    regions->was_switched_on |=
        mark->kind == MARK_THREAD_ON || mark->kind == MARK_PROCESS_ON || mark->kind == MARK_ALL_ON;
    if (regions->handler)
        regions->handler(regions->context, mark, clock_ns(CLOCK_MONOTONIC));
}

static void switch_all(struct regions *regions, bool is_on)
{
    deliver(regions, &(struct mark_record){is_on ? MARK_ALL_ON : MARK_ALL_OFF, -1, -1, .name = ""});
}

static int32_t process_of(struct regions *regions, int32_t tid)
{
    uint32_t *pid = map_slot(&regions->pids, (uint32_t)tid);
    /* The tid may have passed to another process since. */
    if (!*pid || (tgkill((pid_t)*pid, tid, 0) != 0 && errno == ESRCH))
        *pid = (uint32_t)(thread_process(tid) ?: tid);
    return (int32_t)*pid;
}

static enum mark_kind switch_kind(const struct regions *regions, bool is_on)
{
    if (regions->settings->has_thread_scope)
        return is_on ? MARK_THREAD_ON : MARK_THREAD_OFF;
    return is_on ? MARK_PROCESS_ON : MARK_PROCESS_OFF;
}

/* False for a request from a later version of the header. */
static bool hear_call(struct regions *regions, const struct seccomp_notif *call)
{
    char name[LONGEST_NAME + 1] = "";
    int32_t tid = (int32_t)call->pid;
    struct mark_record mark = {.pid = process_of(regions, tid), .tid = tid, .name = name};
    uint32_t option = (uint32_t)call->data.args[0];
    if (option != SONDE_REGION_PRCTL) {
        if (regions->watch) /* the function alone decides */
            return true;
        mark.kind = switch_kind(regions, option == PR_TASK_PERF_EVENTS_ENABLE);
    } else if (call->data.args[1] == SONDE_REGION_BEGIN) {
        size_t length = MIN(call->data.args[3], LONGEST_NAME);
        mark.kind = MARK_REGION_BEGIN;
        if (task_read_memory(tid, call->data.args[2], name, length) != length)
            mark.name = "[unreadable]";
        else if (!*name)
            mark.name = "[unnamed]";
    } else if (call->data.args[1] == SONDE_REGION_END) {
        mark.kind = MARK_REGION_END;
    } else {
        return false;
    }
    deliver(regions, &mark);
    return true;
}

static void obey_control(struct regions *regions)
{
    enum control_command command;
    if (!control_next(&regions->control, &command))
        return;
    if (command == CONTROL_ENABLE || command == CONTROL_DISABLE)
        switch_all(regions, command == CONTROL_ENABLE);
    else if (command == CONTROL_OTHER)
        tell(regions, "--control takes enable, disable, ping and stop, not '%s'",
             regions->control.line);
    control_acknowledge(&regions->control);
    if (command == CONTROL_STOP)
        kill(getpid(), SIGTERM);
}

/* Switches at the edges of windows that are due. Returns the milliseconds to the next, or -1. */
static int follow_windows(struct regions *regions)
{
    for (; regions->edges_passed < 2 * regions->settings->window_count; regions->edges_passed++) {
        const struct range *window = &regions->settings->windows[regions->edges_passed / 2];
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
    enum { CALLS, COMMANDS, STOP };
    struct regions *regions = argument;
    struct region_listener *listener = &regions->listener;
    struct pollfd wanted[] = {
        {listener->fd, POLLIN, 0}, {-1, POLLIN, 0}, {regions->stop_request, POLLIN, 0}};
    while (!wanted[STOP].revents) {
        wanted[COMMANDS].fd = regions->control.commands;
        if (poll(wanted, ARRAY_SIZE(wanted), follow_windows(regions)) <= 0)
            continue;
        if (wanted[CALLS].revents & POLLIN && region_listener_receive(listener))
            region_listener_answer(listener, hear_call(regions, listener->call));
        if (wanted[CALLS].revents & POLLHUP)
            wanted[CALLS].fd = -1;
        if (wanted[COMMANDS].revents)
            obey_control(regions);
    }
    return NULL;
}

static bool is_filter_asked_for(const struct region_settings *settings)
{
    return settings->filter == FILTER_ALWAYS ||
           (settings->filter != FILTER_NEVER &&
            (settings->starts_paused || settings->has_thread_scope));
}

static struct error *do_without_filter(const struct regions *regions, const char *reason)
{
    const struct region_settings *settings = regions->settings;
    if (settings->starts_paused && !settings->control && !settings->window_count)
        return error_new(ERROR_UNSUPPORTED,
                         "--paused would measure nothing: prctl calls cannot be followed %s; use "
                         "--control fifo:FILE",
                         reason);
    if (regions->shows_signs || is_filter_asked_for(settings))
        tell(regions, "prctl switches and named regions cannot be followed %s", reason);
    return NULL;
}

static bool has_lost_privileges(const struct workload *workload)
{
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 &&
           task_status_number(workload->pid, "NoNewPrivs", 10);
}

static struct error *open_filter(struct regions *regions)
{
    if (!regions->workload)
        return do_without_filter(regions, "in a process that is already running");
    enum region_sign sign = region_sign_of(regions->workload->name);
    regions->shows_signs = sign == SIGN_PRCTL || sign == SIGN_HEADER;
    bool is_wanted = regions->shows_signs || is_filter_asked_for(regions->settings);
    int fd = workload_install_filter(regions->workload, is_wanted);
    if (fd >= 0 && !is_filter_asked_for(regions->settings) &&
        has_lost_privileges(regions->workload))
        tell(regions,
             "%s may have regions, and following them stops sudo and other setuid programs from "
             "working below it; --no-regions prevents that",
             regions->workload->name);
    if (fd >= 0)
        return region_listener_open(&regions->listener, fd);
    OWNED(free)
    char *reason = errno == EBUSY
                       ? xstrdup("under another seccomp listener, such as an outer Sonde")
                       : xformat("without seccomp notifications (%m)");
    return do_without_filter(regions, reason);
}

struct error *regions_open(const struct region_settings *settings, struct workload *workload,
                           void (*notify)(const char *message), struct regions **result)
{
    OWNED(regions_free) struct regions *regions = xmalloc(sizeof(*regions));
    *regions = (struct regions){.settings = settings,
                                .workload = workload,
                                .notify = notify,
                                .listener = REGION_LISTENER_INIT,
                                .control = CONTROL_INIT,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .stop_request = -1};
    if (settings->function && !workload)
        return error_new(ERROR_USAGE, "--region-function needs a program to start");
    if (settings->control)
        TRY(control_open(&regions->control, settings->control));
    if (settings->filter != FILTER_NEVER)
        TRY(open_filter(regions));
    if (settings->function)
        regions->watch = function_watch_new(settings->function, deliver, regions);
    *result = TAKE(regions);
    return NULL;
}

void regions_note_attached(const struct regions *regions, int pid)
{
    OWNED(free) char *path = xformat("/proc/%d/exe", pid);
    if (regions->settings->filter == FILTER_NEVER || is_filter_asked_for(regions->settings))
        return;
    enum region_sign sign = region_sign_of(path);
    if (sign == SIGN_PRCTL || sign == SIGN_HEADER)
        tell(regions,
             "process %d is already running, so any prctl switches and named regions in it cannot "
             "be followed",
             pid);
}

static bool can_mark(const struct regions *regions)
{
    return regions->listener.fd >= 0 || region_settings_start_off(regions->settings) ||
           regions->settings->control;
}

const struct trace_observer *regions_take_observer(struct regions *regions)
{
    regions->is_watch_taken = true;
    return regions->watch ? function_watch_observer(regions->watch) : NULL;
}

struct error *regions_start(struct regions *regions, mark_handler *handler, void *context)
{
    if (regions->watch && !regions->is_watch_taken)
        TRY(error_in("--region-function",
                     tracer_start(regions->workload, NULL, function_watch_observer(regions->watch),
                                  &regions->tracer)));
    regions->context = context;
    regions->handler = handler;
    if (region_settings_start_off(regions->settings))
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

static void explain_outcome(const struct regions *regions)
{
    const struct region_settings *settings = regions->settings;
    if (regions->watch) {
        OWNED(free) char *problem = function_watch_problem(regions->watch);
        if (problem)
            regions->notify(problem);
    } else if (region_settings_start_off(settings) && !regions->was_switched_on) {
        tell(regions, "nothing was measured: %s",
             settings->window_count ? "the run ended before the delay of -D"
             : settings->control    ? "no enable came through --control"
                                    : "the program never called prctl(PR_TASK_PERF_EVENTS_ENABLE)");
    }
}

void regions_stop(struct regions *regions)
{
    if (!regions)
        return;
    tracer_free(TAKE(regions->tracer));
    if (regions->stop_request >= 0) {
        eventfd_write(regions->stop_request, 1);
        pthread_join(regions->thread, NULL);
        close_cleanup(&regions->stop_request);
    }
    region_listener_hand_over(&regions->listener);
    LOCK_SCOPE(&regions->mutex);
    if (TAKE(regions->handler) && (!regions->workload || regions->workload->has_started))
        explain_outcome(regions);
}

void regions_free(struct regions *regions)
{
    if (!regions)
        return;
    regions_stop(regions);
    function_watch_free(regions->watch);
    region_listener_cleanup(&regions->listener);
    control_cleanup(&regions->control);
    map_cleanup(&regions->pids);
    free(regions);
}
