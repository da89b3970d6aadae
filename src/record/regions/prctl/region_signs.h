/* What an executable gives away about regions before it runs. */
#pragma once

#include <stdbool.h>

struct region_signs {
    bool uses_header, switches_events;
    bool may_switch;    /* it calls prctl with an option that cannot be read from its code */
    bool is_privileged; /* setuid or the like: no_new_privs would break it */
};

/* The program that is meant in a command such as `timeout 9 env A=1 ./bench`. */
const char *program_behind_wrappers(char *const *command);
/* Both look `command` up in $PATH, as exec would. The first may read all of its code. */
struct region_signs region_signs_of(const char *command);
/* The tracepoint misses 32-bit calls, and the kernel may close our events at a setuid exec. */
bool escapes_tracepoint(const char *command);
