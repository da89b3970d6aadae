#include "base/format/columns.h"

#include "base/cleanup.h"

void column_widen(struct column *column, const char *cell)
{
    OWNED(free) char *printable = text_printable(cell ?: "");
    column->width = MAX(column->width, text_columns(printable));
}

void columns_print(FILE *out, const struct column *columns, const char *const *cells, size_t count)
{
    size_t spaces = 0; /* that are due if more text follows */
    for (size_t i = 0; i < count; i++) {
        OWNED(free) char *printable = text_printable(cells[i] ?: "");
        size_t padding = columns[i].width - MIN(columns[i].width, text_columns(printable));
        spaces += columns[i].gap + (columns[i].alignment == ALIGN_RIGHT ? padding : 0);
        if (*printable) {
            for (; spaces; spaces--)
                putc_unlocked(' ', out);
            fputs(printable, out);
        }
        spaces += columns[i].alignment == ALIGN_LEFT ? padding : 0;
    }
    fputc('\n', out);
}

void field_print(FILE *out, struct column column, const char *title, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *text = xvformat(format, args);
    va_end(args);
    COLUMNS_PRINT(out, ((struct column[]){column, {.gap = 1}}), title, text);
}

struct short_text short_format(const char *format, ...)
{
    struct short_text out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof(out.text), format, args);
    va_end(args);
    return out;
}
