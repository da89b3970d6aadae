#include "record/workload/foreground.h"

#include "record/tasks/running.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int foreground_open_terminal(void)
{
    return open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool program_leads_own_group(pid_t program)
{
    return getpgrp() == getpid() && getpgid(program) == program;
}

/* The leader may ignore those signals, as timeout does, so its descendants are looked at too. */
static bool waits_for_terminal(pid_t leader)
{
    OWNED(vector) u32_vector members = {0};
    process_tree(leader, &(u32_vector){0}, &members);
    vector_each(pid, &members) {
        struct task_stat stat = process_stat((int)*pid);
        if (tolower(stat.state) == 't' && getpgid((pid_t)*pid) == leader &&
            (stat.wait_status == SIGTTIN || stat.wait_status == SIGTTOU))
            return true;
    }
    return false;
}

bool foreground_lend(int terminal, pid_t program)
{
    return program_leads_own_group(program) && tcgetpgrp(terminal) == getpgrp() &&
           waits_for_terminal(program) && tcsetpgrp(terminal, program) == 0 &&
           killpg(program, SIGCONT) == 0;
}

bool foreground_is_lent(int terminal, pid_t program)
{
    return getpgrp() == getpid() && tcgetpgrp(terminal) == program;
}

void foreground_take_back(int terminal)
{
    tcsetpgrp(terminal, getpgrp());
}
