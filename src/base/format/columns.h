/* Lines of text in columns. Widths are those on a terminal, and every cell is made printable. */
#pragma once

#include "base/text.h"

enum alignment { ALIGN_LEFT, ALIGN_RIGHT };

struct column {
    size_t gap;   /* the spaces before it */
    size_t width; /* a wider cell pushes the rest of its line to the right */
    enum alignment alignment;
};

void column_widen(struct column *column, const char *cell);
/* One line, without spaces at its end. A NULL cell is empty. */
void columns_print(FILE *out, const struct column *columns, const char *const *cells, size_t count);

/* The same, with the cells as arguments. */
#define COLUMNS_PRINT(out, columns, ...)                            \
    columns_print(out, columns, (const char *const[]){__VA_ARGS__}, \
                  sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *))

/* A line of a title, in its column, and one space after that a text. */
PRINTF_LIKE(4)
void field_print(FILE *out, struct column column, const char *title, const char *format, ...);

/* For cells of a few characters, such as a number with its sign. */
PRINTF_LIKE(1) struct short_text short_format(const char *format, ...);
