/* What works on this machine for this user, found by trying. It changes nothing. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

struct check {
    const char *name;
    bool works;
    char *finding;
    const char *fix; /* a command, or what to do; NULL if it works */
};

typedef VECTOR(struct check) checks;

void doctor_run(checks *results);
void checks_cleanup(checks *results);
