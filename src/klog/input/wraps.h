/* Finds where a terminal has wrapped a log whose lines have no prefix to tell their starts by. */
#pragma once

#include "klog/scan.h"

enum { NARROWEST_TERMINAL = 40, WIDEST_TERMINAL = 256 };

/* Zero-initialised is ready. */
struct wraps {
    /* Of the last line. */
    size_t width;
    char first_byte, last_byte;
    bool ends_in_place; /* a frame, a module or a path */

    /* By width: how a line started that may have been wrapped there, if none was wider since. */
    char suspects[WIDEST_TERMINAL];
};

/* Takes each message in turn, and the width of its whole line. True if it goes on with the last. */
bool wraps_take(struct wraps *wraps, struct span message, size_t width);
