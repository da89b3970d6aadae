/* Warnings that libraries collect for a command to print. */
#pragma once

#include "base/vector.h"

/* Adds the note unless the list already has it. */
PRINTF_LIKE(2) void note_add(string_vector *notes, const char *format, ...);
/* For one that cannot wait: hands it to a function of the command's. */
PRINTF_LIKE(2) void note_tell(void (*notify)(const char *message), const char *format, ...);
