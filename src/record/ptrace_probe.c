#include "record/ptrace_probe.h"

#include "record/tasks/thread_probe.h"
#include "record/tracer/tracer_process.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static void wait_to_be_traced(void *context, int socket)
{
    (void)context;
    /* As a recorded program does, since Yama would otherwise admit only an ancestor. */
    prctl(PR_SET_PTRACER, getppid());
    send(socket, "", 1, MSG_NOSIGNAL);
    TEMP_FAILURE_RETRY(recv(socket, &(char){0}, 1, 0));
}

struct error *ptrace_probe(void)
{
    TRY(thread_probe_check());
    struct helper_process child = HELPER_PROCESS_INIT;
    TRY(helper_process_start(&child, &(struct helper_job){"tracee", .run = wait_to_be_traced}));
    TEMP_FAILURE_RETRY(recv(child.socket, &(char){0}, 1, 0));
    struct tracer_process tracer = TRACER_PROCESS_INIT;
    struct error *error = tracer_process_start(
        &tracer, &(struct trace_plan){child.pid, "a child",
                                      .targets = &(struct targets){.is_system_wide = false}});
    tracer_process_cleanup(&tracer);
    helper_process_finish(&child);
    return error;
}
