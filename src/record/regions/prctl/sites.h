/* Finds out from a program's instructions which options it gives to prctl. */
#pragma once

#include "object/elf/elf_file.h"

/* In rising order of interest. */
enum prctl_use { PRCTL_FOR_OTHER_ENDS, PRCTL_FOR_UNKNOWN_ENDS, PRCTL_SWITCHES_EVENTS };

enum prctl_use prctl_use_of(const struct elf_file *file);
