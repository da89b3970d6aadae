/* How `sonde verbs` gets its library, and its settings, into a program and the program's children.
 */
#pragma once

#include "base/error.h"

#define PRELOADED_LIBRARY "libsonde-verbs.so"
#define ENVIRONMENT_SOFT "SONDE_VERBS_SOFT"
#define ENVIRONMENT_SESSION "SONDE_VERBS_SESSION"

/* The folder where this user's sessions meet. It is made if need be, and only the user can enter.
 */
struct error *verbs_folder(char **path);
/* Changes this process's environment, for a child to inherit. */
struct error *environment_preload(bool is_soft);
