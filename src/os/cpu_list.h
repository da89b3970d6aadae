#pragma once

#include "base/error.h"
#include "base/vector.h"

/* Replaces `cpus` by those of "0,2-3", as users and sysfs write them: in order, and each once. */
struct error *cpu_list_parse(const char *list, u32_vector *cpus);
