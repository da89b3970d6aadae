/* How to install things on the distribution that Sonde runs on, as /etc/os-release names it. */
#pragma once

#include "base/alloc.h"

/* Each is a command where the distribution is known, and otherwise says what to install. */
struct debug_data_advice {
    const char *libc, *kernel;
    const char *any; /* of a program or library that the message has named: "install its .." */
};

const struct debug_data_advice *distribution_debug_data(void);
/* `project` is the library's usual name, such as "zydis". To be freed. */
NEVER_NULL char *distribution_install_library(const char *soname, const char *project);
