#include "record/tracer/tracer_process.h"

#include "base/notes.h"
#include "os/parallel.h"
#include "record/tasks/running.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define LEAVE_SIGNAL SIGRTMAX

struct tracer_packet {
    enum { HAS_STARTED, HAS_FAILED, NOTE, HAS_FINISHED } kind;
    enum error_kind error;
    bool has_let_go, stays;
    char text[4096];
};

static volatile sig_atomic_t should_leave;

static void note_leave_signal(int signal)
{
    (void)signal;
    should_leave = true;
}

static void tell(int socket, struct tracer_packet packet, const char *text)
{
    size_t length = MIN(strlen(text), sizeof(packet.text) - 1);
    memcpy(packet.text, text, length);
    TEMP_FAILURE_RETRY(
        send(socket, &packet, offsetof(struct tracer_packet, text) + length, MSG_NOSIGNAL));
}

static bool hear(int socket, struct tracer_packet *packet)
{
    *packet = (struct tracer_packet){0};
    return TEMP_FAILURE_RETRY(recv(socket, packet, sizeof(*packet) - 1, 0)) > 0;
}

static void trace(void *context, int socket)
{
    sigset_t leave = signal_set_of(LEAVE_SIGNAL);
    sigaction(LEAVE_SIGNAL, &(struct sigaction){.sa_handler = note_leave_signal}, NULL);
    sigprocmask(SIG_UNBLOCK, &leave, NULL);
    prctl(PR_SET_PDEATHSIG, LEAVE_SIGNAL);
    struct tracer *tracer = NULL;
    OWNED(error_free) struct error *error = tracer_open(context, &tracer);
    if (error)
        tell(socket, (struct tracer_packet){HAS_FAILED, .error = error->kind}, error->message);
    else
        tell(socket, (struct tracer_packet){.kind = HAS_STARTED}, "");
    /* Sonde may have died before we asked for a signal. */
    bool is_wanted = !error && recv(socket, &(char){0}, 1, MSG_DONTWAIT) != 0;
    while (is_wanted && !should_leave && tracer_step(tracer))
        continue;
    OWNED(strings) string_vector notes = {0};
    bool has_let_go = tracer_finish(tracer, &notes), stays = tracer_is_needed(tracer);
    if (stays)
        note_add(&notes,
                 "process %d goes on tracing until a transfer that it had to interrupt is complete",
                 getpid());
    vector_each(note, &notes)
        tell(socket, (struct tracer_packet){.kind = NOTE}, *note);
    tell(socket, (struct tracer_packet){HAS_FINISHED, .has_let_go = has_let_go, .stays = stays},
         "");
    close(STDERR_FILENO); /* someone may wait for that to close */
    tracer_close(tracer);
}

struct error *tracer_process_start(struct tracer_process *process, const struct trace_plan *plan)
{
    TRY(error_in("cannot trace", running_check_proc()));
    OWNED(free) char *name = xstrdup_or_null(plan->name);
    struct trace_plan copy = *plan;
    copy.name = name;
    uint32_t kept[1 + ARRAY_SIZE(plan->observers)] = {STDERR_FILENO};
    size_t count = 1;
    for (size_t i = 0; i < ARRAY_SIZE(plan->observers); i++)
        if (plan->observers[i].fd)
            kept[count++] = (uint32_t)plan->observers[i].fd;
    TRY(helper_process_start(
        &process->helper,
        &(struct helper_job){"tracer", trace, &copy, .kept_fds = {kept, count, count}}));
    struct tracer_packet packet;
    bool has_answered = hear(process->helper.socket, &packet);
    if (has_answered && packet.kind == HAS_STARTED)
        return NULL;
    helper_process_finish(&process->helper);
    return has_answered ? error_new(packet.error, "%s", packet.text)
                        : error_new(ERROR_SYSTEM, "the tracer process has died");
}

void tracer_process_ask_to_leave(const struct tracer_process *process)
{
    if (process->helper.pid)
        kill(process->helper.pid, LEAVE_SIGNAL);
}

void tracer_process_finish(struct tracer_process *process, void (*notify)(const char *message))
{
    if (process->helper.socket < 0)
        return;
    tracer_process_ask_to_leave(process);
    struct tracer_packet packet;
    while (hear(process->helper.socket, &packet) && packet.kind == NOTE)
        notify(packet.text);
    if (packet.kind != HAS_FINISHED)
        notify("the tracer process was killed, so what ran after that was not measured");
    process->has_let_go = packet.kind != HAS_FINISHED || packet.has_let_go;
    if (packet.stays)
        process->helper.pid = 0; /* Sonde does not wait for it */
    close_cleanup(&process->helper.socket);
}

void tracer_process_cleanup(struct tracer_process *process)
{
    tracer_process_ask_to_leave(process);
    helper_process_finish(&process->helper);
}
