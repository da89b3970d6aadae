/* How DWARF stores one value. */
#pragma once

#include "base/cursor.h"

struct dwarf_encoding {
    uint8_t version, address_size, offset_size;
};

/* As stored: a number may still be an index or an offset. */
struct dwarf_value {
    uint16_t form;
    union {
        uint64_t number;
        const uint8_t *data; /* DW_FORM_string, data16, and exprloc from its length on */
    };
};

enum { DWARF_SIZE_VARIES = -1 };

int dwarf_form_size(uint16_t form, struct dwarf_encoding encoding);
/* Steps over a block without keeping it. An unknown form fails the cursor. */
struct dwarf_value dwarf_form_read(struct cursor *cursor, uint16_t form,
                                   struct dwarf_encoding encoding);
/* Steps over a unit or table that starts with its length, and returns what follows the length. */
struct cursor dwarf_take_contribution(struct cursor *cursor, uint8_t *offset_size);
