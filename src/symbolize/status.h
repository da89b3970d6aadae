/* How well a module is named and, if not well, why and what would fix it. */
#pragma once

#include "symbolize/modules.h"

struct module_status {
    enum naming_level level;
    char *origin;     /* where the names come from; NULL if there are none */
    char *problem;    /* NULL if none */
    char *looked;     /* the places searched; NULL if none */
    char *fix;        /* NULL if nothing would */
    bool has_warning; /* it has names, but they may be wrong or partial */
};

/* Not while other threads name things. */
struct module_status module_status(struct module *module);
void module_status_cleanup(struct module_status *status);
/* "names and lines", "no names" and so on. */
const char *naming_level_text(enum naming_level level);
/* The build-id, problem, places and fix as one line. To be freed. */
char *module_status_line(const struct module *module, const struct module_status *status);
