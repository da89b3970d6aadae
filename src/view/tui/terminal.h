/* The full screen and its keyboard. One at a time, used by one thread. */
#pragma once

#include "base/error.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACCENT,
    STYLE_HOT,
    STYLE_WARM,
    STYLE_KERNEL,
    STYLE_INLINED,
    STYLE_BAR,
    STYLE_SELECTED,
    STYLE_MATCH,
    STYLE_KERNEL_BOX,
    STYLE_INLINED_BOX,
    STYLE_BOX, /* the first of several shades */
};
enum { BOX_SHADES = 5 };

/* Other keys are their characters. */
enum {
    PRESS_NONE = 0,
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 27,
    PRESS_BACKSPACE = 127,
    PRESS_UP = 0x110000,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB,
    PRESS_RESIZE,
    PRESS_HANG_UP,
};

/* Whether standard input and output are a terminal that can show a full screen. */
bool terminal_is_usable(void);
/* Until terminal_close, any exit or fatal signal restores the terminal. The descriptors are
 * borrowed. */
struct error *terminal_open(int input, int output);
void terminal_close(void);

int terminal_height(void);
int terminal_width(void);
bool terminal_has_colors(void);
/* Whichever the user's locale can show. */
const char *terminal_glyph(const char *unicode, const char *ascii);

void terminal_blank(void);
/* Printable text, cut at `width` columns or the screen's edge. Returns the column after it. */
int terminal_put(int row, int column, int width, enum style style, const char *text);
void terminal_fill(int row, int column, int width, enum style style, const char *glyph);
void terminal_restyle_row(int row, enum style style);
void terminal_show(void);

/* PRESS_NONE if nothing happened in that time. */
int terminal_read_key(int timeout_ms);
