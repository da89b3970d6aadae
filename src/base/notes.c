#include "base/notes.h"

#include <stdarg.h>
#include <stdio.h>

void note_add(string_vector *notes, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    vector_each(known, notes) {
        if (strcmp(*known, text) == 0) {
            free(text);
            return;
        }
    }
    vector_push(notes, text);
}

void note_tell(void (*notify)(const char *message), const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    notify(text);
    free(text);
}
