/* What an executable gives away about regions before it runs. */
#pragma once

#include "base/alloc.h"

enum region_sign {
    SIGN_NONE,
    SIGN_PRCTL,      /* it refers to prctl, perhaps for other purposes */
    SIGN_HEADER,     /* it uses <sonde/region.h> */
    SIGN_PRIVILEGED, /* setuid or the like: no_new_privs would break it */
};

/* Looks `command` up in $PATH, as exec would. */
enum region_sign region_sign_of(const char *command);
