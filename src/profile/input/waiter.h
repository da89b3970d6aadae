/* Whom a wait is blamed on: the innermost function that is the program's own. */
#pragma once

#include "symbolize/naming.h"

/* The kernel, the C library and a language's runtime, which only wait on their callers' behalf. */
bool waits_for_its_caller(const struct module *module, const struct symbol *symbol);
