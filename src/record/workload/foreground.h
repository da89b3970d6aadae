/*
 * A program such as timeout makes itself the leader of a process group. Alone it would lead its job
 * already, and keep the terminal. Under Sonde it lands in the background, so Sonde hands it the
 * terminal when it needs that.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Our controlling terminal, or -1. */
int foreground_open_terminal(void);
/* Whether the program leads a group, and would have led this process's if it ran alone. */
bool program_leads_own_group(pid_t program);
/* True if that group had stopped for want of the terminal, and now has it and runs. */
bool foreground_lend(int terminal, pid_t program);
/* Whether that group has the terminal, so that its keys miss the other commands of the job. */
bool foreground_is_lent(int terminal, pid_t program);
/* Call with SIGTTOU blocked. */
void foreground_take_back(int terminal);
