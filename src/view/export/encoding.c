#include "view/export/encoding.h"

#include "base/text.h"

#include <libdeflate.h>

enum { GZIP_LEVEL = 3 };

void bytes_gzip(byte_vector *bytes)
{
    struct libdeflate_compressor *compressor = checked(libdeflate_alloc_compressor(GZIP_LEVEL));
    byte_vector packed = {0};
    vector_reserve(&packed, libdeflate_gzip_compress_bound(compressor, bytes->count));
    packed.count = libdeflate_gzip_compress(compressor, bytes->items, bytes->count, packed.items,
                                            packed.capacity);
    libdeflate_free_compressor(compressor);
    vector_free(bytes);
    *bytes = packed;
}

void write_base64(FILE *out, const byte_vector *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->count; at += 3) {
        size_t size = MIN(bytes->count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < size; i++)
            group |= (uint32_t)bytes->items[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            fputc_unlocked(i <= size ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

void write_xml_text(FILE *out, const char *printable)
{
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&\"", *at)) {
            fprintf(out, "&#%d;", *at);
        } else if (text_starts(at, "\xef\xbf\xbe") || text_starts(at, "\xef\xbf\xbf")) {
            fputs("&#xfffd;", out); /* XML has no way to write these two characters */
            at += 2;
        } else {
            fputc_unlocked(*at, out);
        }
    }
}
