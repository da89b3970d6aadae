/* Warnings that libraries collect for a command to print. */
#pragma once

#include "base/vector.h"

/* Adds the note unless the list already has it. */
PRINTF_LIKE(2) void note_add(string_vector *notes, const char *format, ...);
