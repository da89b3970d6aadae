#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* A symbol as people write it: C++ without parameters, Rust without its hash, and no @VERSION. */
NEVER_NULL const char *demangle(struct arena *arena, const char *symbol);
bool is_mangled(const char *symbol);
/* A C++ function with its parameters. NULL for others. To be freed. */
char *demangle_signature(const char *symbol);
