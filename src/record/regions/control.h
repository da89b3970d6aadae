/* perf's control channel: commands come a line at a time, and each may be acknowledged. */
#pragma once

#include "base/error.h"

enum control_command { CONTROL_ENABLE, CONTROL_DISABLE, CONTROL_PING, CONTROL_STOP, CONTROL_OTHER };

/* Starts as CONTROL_INIT. */
struct control {
    int commands; /* -1 once the other side has closed it */
    int acks;
    char line[64]; /* the last command, or the start of the next */
    size_t length;
};

#define CONTROL_INIT               \
    {                              \
        .commands = -1, .acks = -1 \
    }

/* "fifo:COMMANDS[,ACKS]" or "fd:COMMANDS[,ACKS]". */
struct error *control_open(struct control *control, const char *description);
/* Never waits. False if no whole command has come. */
bool control_next(struct control *control, enum control_command *command);
void control_acknowledge(const struct control *control);
void control_cleanup(struct control *control);
