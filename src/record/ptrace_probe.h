#pragma once

#include "base/error.h"

/* Whether the ptrace sampler could work here: it starts the real tracer on a child of its own. */
struct error *ptrace_probe(void);
