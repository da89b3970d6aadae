#include "record/events/tracepoint_hold.h"

#include "os/helper_process.h"
#include "record/events/event_open.h"

#include <sys/socket.h>

enum { MANY_TRACEPOINTS = 16 };

void tracepoint_hold(struct event_spec *spec)
{
    if (spec->attr.type != PERF_TYPE_TRACEPOINT || spec->holds_tracepoint)
        return;
    struct perf_event_attr idle = {.type = PERF_TYPE_TRACEPOINT,
                                   .size = PERF_ATTR_SIZE_VER7,
                                   .config = spec->attr.config,
                                   .disabled = 1,
                                   .exclude_kernel = 1};
    spec->holder = event_open(&idle, 0, -1, -1);
    spec->holds_tracepoint = spec->holder >= 0;
}

static void await_end_of_sonde(void *context, int socket)
{
    (void)context;
    recv(socket, &(char){0}, 1, 0);
}

void tracepoints_hold_past_exit(const event_specs *specs)
{
    static struct helper_process closer;
    OWNED(vector) u32_vector holders = {0};
    vector_each(spec, specs)
        if (spec->holds_tracepoint && !spec->probe.control) /* a probe in use cannot be removed */
            vector_push(&holders, (uint32_t)spec->holder);
    if (holders.count >= MANY_TRACEPOINTS)
        error_free(
            helper_process_start(&closer, &(struct helper_job){"event-closer", await_end_of_sonde,
                                                               .kept_fds = holders}));
}
