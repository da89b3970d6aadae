#include "record/regions/control.h"

#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

/* For reading and writing, so that the other side may come and go. */
static struct error *open_fifo(const char *path, int *fd)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode))
        return error_new(ERROR_USAGE, "--control: %s is not a FIFO; make one with mkfifo", path);
    *fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return *fd < 0 ? error_errno("cannot open %s", path) : NULL;
}

static struct error *copy_descriptor(const char *text, int *fd)
{
    uint64_t number;
    if (text_to_u64(text, &number) && number <= INT32_MAX)
        *fd = fcntl((int)number, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? error_new(ERROR_USAGE, "--control: '%s' is not an open descriptor", text)
                   : NULL;
}

struct error *control_open(struct control *control, const char *description)
{
    bool is_fifo = text_starts(description, "fifo:");
    OWNED(strings) string_vector parts = {0};
    if (is_fifo || text_starts(description, "fd:"))
        text_split(strchr(description, ':') + 1, ",", &parts);
    if (parts.count < 1 || parts.count > 2)
        return error_new(ERROR_USAGE, "--control takes fifo:CTL[,ACK] or fd:N[,N], not '%s'",
                         description);
    for (size_t i = 0; i < parts.count; i++)
        TRY((is_fifo ? open_fifo : copy_descriptor)(parts.items[i],
                                                    i ? &control->acks : &control->commands));
    return NULL;
}

static bool is_ready(int fd, short events)
{
    return poll(&(struct pollfd){fd, events, 0}, 1, 0) == 1;
}

static enum control_command command_named(const char *name)
{
    static const char *const names[] = {"enable", "disable", "ping", "stop"};
    enum control_command command = CONTROL_ENABLE;
    while (command < CONTROL_OTHER && !text_equal(name, names[command]))
        command++;
    return command;
}

bool control_next(struct control *control, enum control_command *command)
{
    for (char byte; is_ready(control->commands, POLLIN);) {
        if (read(control->commands, &byte, 1) != 1) {
            close_cleanup(&control->commands);
            byte = '\n';
        }
        bool ends_line = byte == '\n' || byte == '\0';
        if (!ends_line && control->length < sizeof(control->line) - 1)
            control->line[control->length++] = byte;
        /* As in perf, a command also ends where the writer paused. */
        control->line[control->length] = '\0';
        *command = command_named(control->line);
        if (control->length &&
            (ends_line || (*command != CONTROL_OTHER && !is_ready(control->commands, POLLIN)))) {
            control->length = 0;
            return true;
        }
    }
    return false;
}

void control_acknowledge(const struct control *control)
{
    /* perf sends the zero byte too, and programs that talk to it read all five. */
    static const char ack[] = "ack\n";
    if (is_ready(control->acks, POLLOUT))
        (void)!write(control->acks, ack, sizeof(ack));
}

void control_cleanup(struct control *control)
{
    close_cleanup(&control->commands);
    close_cleanup(&control->acks);
}
