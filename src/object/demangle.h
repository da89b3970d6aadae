#pragma once

#include "base/arena.h"

/* A symbol as people write it: C++ without parameters, Rust without its hash, and no @VERSION. */
NEVER_NULL const char *demangle(struct arena *arena, const char *symbol);
