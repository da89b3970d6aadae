/* What the file formats that Sonde writes have in common. */
#pragma once

#include "base/vector.h"

#include <stdio.h>

/* Seven bits a byte, lowest first. */
static inline void pack_varint(byte_vector *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        vector_push(out, (uint8_t)(value | 0x80));
    vector_push(out, (uint8_t)value);
}

/* Replaces the bytes with a gzip file of them. */
void bytes_gzip(byte_vector *bytes);
void write_base64(FILE *out, const byte_vector *bytes);
void write_xml_text(FILE *out, const char *printable);
