#include "base/notes.h"

#include <stdarg.h>
#include <stdio.h>

void note_add(string_vector *notes, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    text = checked(length < 0 ? NULL : text);
    vector_each(known, notes) {
        if (strcmp(*known, text) == 0) {
            free(text);
            return;
        }
    }
    vector_push(notes, text);
}
