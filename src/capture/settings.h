/* What to record, and how. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

enum stack_method { STACKS_NONE, STACKS_FRAME_POINTER, STACKS_DWARF };

enum { DEFAULT_FREQUENCY = 4000, DEFAULT_STACK_DUMP = 32 << 10 };

struct record_settings {
    string_vector events;       /* empty: cycles or, without a PMU, cpu-clock */
    uint64_t frequency, period; /* both 0: the default frequency */
    enum stack_method stacks;
    uint32_t stack_dump_size;
    bool keeps_stack_dumps;
    uint64_t ring_size; /* in bytes, for each CPU; 0: as large as is useful and allowed */
    uint32_t compression_level;
    const char *output;
    char **command;
    char **own_arguments; /* for the file's header */
    void (*notify)(const char *message);
};

PRINTF_LIKE(2)
void settings_notify(const struct record_settings *settings, const char *format, ...);
