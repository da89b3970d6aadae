/* Turns a log that starts with UTF-16's byte-order mark, as Windows saves it, into UTF-8. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#include <iconv.h>

/* Zero-initialised is at the start of a log. */
struct utf16_reader {
    bool has_begun, converts;
    iconv_t converter;
    byte_vector pending; /* the part of a character that a piece ended with */
    byte_vector converted;
};

/* The next piece as UTF-8, valid until the next call. Any other log is passed through. */
struct bytes utf16_read(struct utf16_reader *reader, struct bytes piece);
void utf16_reader_cleanup(struct utf16_reader *reader);
