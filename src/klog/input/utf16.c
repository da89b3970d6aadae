#include "klog/input/utf16.h"

#include "base/pack.h"

#include <errno.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
enum { UNIT_SIZE = 2 };

static struct bytes bytes_of(const byte_vector *vector)
{
    return (struct bytes){vector->items, vector->count};
}

static struct bytes convert_pending(struct utf16_reader *reader)
{
    byte_vector *out = &reader->converted;
    char *from = (char *)reader->pending.items;
    size_t left = reader->pending.count;
    for (out->count = 0; left;) {
        size_t room = 2 * left;
        char *to = (char *)vector_reserve(out, room) + out->count;
        size_t result = iconv(reader->converter, &from, &left, &to, &room);
        out->count = (size_t)(to - (char *)out->items);
        if (result != (size_t)-1 || errno != EILSEQ)
            break;
        pack_bytes(out, REPLACEMENT_CHARACTER, strlen(REPLACEMENT_CHARACTER));
        from += UNIT_SIZE;
        left -= UNIT_SIZE;
    }
    vector_drop_front(&reader->pending, reader->pending.count - left);
    return bytes_of(out);
}

struct bytes utf16_read(struct utf16_reader *reader, struct bytes piece)
{
    if (!piece.size || (reader->has_begun && !reader->converts))
        return piece;
    pack_bytes(&reader->pending, piece.data, piece.size);
    if (!reader->has_begun) {
        const uint8_t *start = reader->pending.items;
        bool may_be_mark = start[0] >= 0xfe;
        if (may_be_mark && reader->pending.count < UNIT_SIZE)
            return (struct bytes){0};
        reader->has_begun = true;
        reader->converts = may_be_mark && (start[0] ^ start[1]) == 1 &&
                           (intptr_t)(reader->converter = iconv_open("UTF-8", "UTF-16")) != -1;
    }
    return reader->converts ? convert_pending(reader) : bytes_of(&reader->pending);
}

void utf16_reader_cleanup(struct utf16_reader *reader)
{
    if (reader->converts)
        iconv_close(reader->converter);
    vector_free(&reader->pending);
    vector_free(&reader->converted);
}
