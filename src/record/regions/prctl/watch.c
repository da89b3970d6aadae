#include "record/regions/prctl/watch.h"

#include "base/notes.h"
#include "object/elf/elf_file.h"
#include "os/clock.h"
#include "record/events/event_open.h"
#include "record/events/tracefs.h"
#include "record/regions/prctl/region_calls.h"
#include "record/regions/prctl/region_signs.h"
#include "record/settings/mark_link.h"

#include <errno.h>
#include <sched.h>
#include <sonde/region.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    RING_PAGES = 16,
    LINK_BYTES = 64 << 20,
    READER_STACK = 512 << 10,
    LINGER_MS = 300,
    MAX_MESSAGE = 512
};

/* The helper's. */
struct watching {
    struct prctl_watch_plan plan;
    struct perf_event_attr attr;
    VECTOR(struct prctl_reader) readers;
    u32_vector events;
};

static void linger(void *context, int socket)
{
    (void)context;
    recv(socket, &(char){0}, 1, 0);
    usleep(LINGER_MS * 1000);
}

/*
 * Closing a tracepoint's last event takes the kernel tens of milliseconds, in which no other can be
 * opened. So a process keeps one a little longer than Sonde lives, and the next run need not wait.
 */
static struct error *keep_tracepoint(struct perf_event_attr attr)
{
    static struct helper_process closer;
    if (closer.pid)
        return NULL;
    attr.disabled = 1;
    OWNED(close) int event = event_open(&attr, 0, -1, -1);
    if (event < 0)
        return event_refusal("the prctl tracepoint", &attr, errno);
    return helper_process_start(
        &closer,
        &(struct helper_job){"prctl-closer", linger, .kept_fds = {&(uint32_t){event}, 1, 1}});
}

static struct error *open_ring(struct prctl_reader *reader)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = PERF_ATTR_SIZE_VER7,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .use_clockid = 1,
                                   .clockid = CLOCK_MONOTONIC};
    int fd = event_open(&attr, 0, (int)reader->cpu, -1);
    return fd >= 0 && ring_map(&reader->ring, fd, RING_PAGES * (uint64_t)getpagesize())
               ? NULL
               : error_errno("cannot make a ring");
}

static struct error *open_events(void *context, const struct target *target)
{
    struct watching *watching = context;
    OWNED(free)
    char *filter =
        xformat("option == %d || option == %d || option == %d", PR_TASK_PERF_EVENTS_DISABLE,
                PR_TASK_PERF_EVENTS_ENABLE, SONDE_REGION_PRCTL);
    vector_each(reader, &watching->readers) {
        struct perf_event_attr attr = watching->attr;
        int fd = event_open(&attr, target->tid, (int)reader->cpu, -1);
        if (fd < 0)
            return errno == ESRCH
                       ? NULL
                       : event_refusal_on("the prctl tracepoint", &attr, target->tid, errno);
        vector_push(&watching->events, (uint32_t)fd);
        /* It is enabled from the start, since that could not be passed on to a new thread. */
        if ((ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) != 0 ||
             ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, reader->ring.fd) != 0) &&
            errno != ESRCH && errno != ENODEV)
            return error_errno("cannot set up the prctl tracepoint");
    }
    return NULL;
}

static void close_events(void *context)
{
    struct watching *watching = context;
    vector_each(event, &watching->events)
        close((int)*event);
    watching->events.count = 0;
}

static struct error *start_reader(struct prctl_reader *reader)
{
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, READER_STACK);
    pthread_attr_setinheritsched(&attr, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attr, SCHED_FIFO);
    pthread_attr_setschedparam(&attr, &(struct sched_param){sched_get_priority_max(SCHED_FIFO)});
    errno = pthread_create(&reader->thread, &attr, prctl_reader_run, reader);
    pthread_attr_destroy(&attr);
    if (errno)
        return error_errno("cannot start a real-time thread");
    /* This fails for a CPU outside our cpuset, where a program of ours cannot run either. */
    cpu_set_t *own = checked(CPU_ALLOC(reader->cpu + 1));
    size_t size = CPU_ALLOC_SIZE(reader->cpu + 1);
    CPU_ZERO_S(size, own);
    CPU_SET_S(reader->cpu, size, own);
    pthread_setaffinity_np(reader->thread, size, own);
    CPU_FREE(own);
    return NULL;
}

static struct error *begin(struct watching *watching)
{
    const struct targets *targets = watching->plan.targets;
    raise_open_file_limit();
    vector_each(reader, &watching->readers)
        TRY(open_ring(reader) ?: start_reader(reader));
    OWNED(strings) string_vector notes = {0};
    TRY(targets_attach(&(struct targets){.pids = targets->pids}, watching->plan.program,
                       &(struct attacher){open_events, close_events, .context = watching}, &notes));
    vector_each(pid, &targets->pids)
        region_calls_revive((int)*pid);
    return NULL;
}

static void watch_calls(void *context, int socket)
{
    struct watching *watching = context;
    OWNED(error_free) struct error *error = begin(watching);
    const char *message = error ? error->message : "";
    send(socket, message, strlen(message) + 1, MSG_NOSIGNAL);
    if (error)
        return;
    struct prctl_watch_flaws flaws = {0};
    vector_each(reader, &watching->readers) {
        pthread_join(reader->thread, NULL);
        flaws.calls += reader->flaws.calls;
        flaws.late_calls += reader->flaws.late_calls;
        flaws.lost_calls += reader->flaws.lost_calls;
    }
    send(socket, &flaws, sizeof(flaws), MSG_NOSIGNAL);
    vector_each(reader, &watching->readers)
        vector_each(path, &reader->low_files)
            if (elf_file_is_32bit(*path))
                send(socket, *path, strlen(*path), MSG_NOSIGNAL);
    shutdown(socket, SHUT_WR);
}

static void close_all(u32_vector *fds)
{
    vector_each(fd, fds)
        close((int)*fd);
    vector_free(fds);
}

static struct error *start_helper(struct prctl_watch *watch, struct watching *watching,
                                  u32_vector *links, u32_vector *far_ends)
{
    OWNED(vector) u32_vector cpus = {0};
    online_cpus(&cpus);
    vector_each(cpu, &cpus) {
        int near_end, far_end;
        TRY(mark_link_open(&near_end, &far_end));
        /* A reader that waited for room would let callers slip past. */
        setsockopt(far_end, SOL_SOCKET, SO_SNDBUFFORCE, &(int){LINK_BYTES}, sizeof(int));
        vector_push(links, (uint32_t)near_end);
        vector_push(far_ends, (uint32_t)far_end);
        vector_push(&watching->readers, {&watching->plan, *cpu, .link = far_end});
    }
    TRY(helper_process_start(
        &watch->helper,
        &(struct helper_job){"prctl-watch", watch_calls, watching, .kept_fds = *far_ends}));
    char message[MAX_MESSAGE] = "its helper process has died";
    recv(watch->helper.socket, message, sizeof(message) - 1, 0);
    return *message ? error_new(ERROR_SYSTEM, "%s", message) : NULL;
}

struct error *prctl_watch_open(struct prctl_watch *watch, const struct prctl_watch_plan *plan,
                               u32_vector *links)
{
    struct watching watching = {*plan, .attr = prctl_reader_attr()};
    TRY(tracefs_identify("syscalls/sys_enter_prctl", &watching.attr));
    TRY(keep_tracepoint(watching.attr));
    raise_open_file_limit();
    u32_vector near_ends = {0}, far_ends = {0};
    struct error *error = start_helper(watch, &watching, &near_ends, &far_ends);
    close_all(&far_ends);
    vector_free(&watching.readers);
    if (error) {
        close_all(&near_ends);
        prctl_watch_cleanup(watch);
    }
    vector_append(links, near_ends.items, near_ends.count);
    vector_free(&near_ends);
    return error;
}

bool prctl_watch_serve(struct prctl_watch *watch, int link, bool has_thread_scope,
                       mark_handler *handler, void *context)
{
    struct seen_call seen;
    ssize_t size;
    while ((size = recv(link, &seen, sizeof(seen), MSG_DONTWAIT)) > 0) {
        char name[MAX_REGION_NAME + 1];
        struct mark_record mark;
        bool is_known = region_call_to_mark(&seen.call, has_thread_scope, name, &mark);
        if (region_call_is_request(&seen.call) && !region_call_encourage(&seen.call))
            watch->has_missed_regions |= !seen.is_held;
        if (is_known)
            handler(context, &mark, seen.time);
        if (seen.is_held)
            send(link, &is_known, sizeof(is_known), MSG_NOSIGNAL);
    }
    return size < 0 && errno == EAGAIN;
}

struct prctl_watch_flaws prctl_watch_stop(struct prctl_watch *watch, string_vector *unseen_files)
{
    struct prctl_watch_flaws flaws = {0};
    if (watch->helper.socket >= 0 && recv(watch->helper.socket, &flaws, sizeof(flaws), 0) <= 0)
        flaws.has_died = true;
    char path[PATH_MAX];
    for (ssize_t size; (size = recv(watch->helper.socket, path, sizeof(path), 0)) > 0;)
        note_add(unseen_files, "%.*s", (int)size, path);
    close_cleanup(&watch->helper.socket);
    return flaws;
}

void prctl_watch_cleanup(struct prctl_watch *watch)
{
    helper_process_finish(&watch->helper);
}
