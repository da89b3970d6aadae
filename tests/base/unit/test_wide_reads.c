/* Code that reads eight bytes at a time, against its rule for single bytes. */
#include "base/cleanup.h"
#include "base/intern.h"
#include "base/text.h"

#include <setjmp.h>

#include <cmocka.h>

enum { LENGTH = 20 };

static void every_unprintable_byte_is_escaped_anywhere(void **state)
{
    (void)state;
    for (int byte = 1; byte <= UINT8_MAX; byte++)
        for (int at = 0; at < LENGTH; at++) {
            char text[LENGTH + 1] = "~ ~ ~ ~ ~ ~ ~ ~ ~ ~ ";
            text[at] = (char)byte;
            OWNED(free) char *printable = text_printable(text);
            OWNED(free) char *escaped = xformat("%.*s\\x%02x%s", at, text, byte, text + at + 1);
            assert_string_equal(printable, byte >= ' ' && byte <= '~' ? text : escaped);
            assert_int_equal(text_columns(printable), strlen(printable));
        }
}

/* Recordings store sums of these hashes. */
static void a_hash_ends_with_the_last_bytes_as_one_word(void **state)
{
    (void)state;
    static const char text[] = "the quick brown fox jumps over";
    for (size_t size = 0; size < sizeof(text); size++) {
        uint64_t hash = hash_more_words(size, text, size), last = 0;
        memcpy(&last, text + size / 8 * 8, size % 8);
        assert_int_equal(hash_bytes(text, size), hash_word(hash ^ last) + hash * 31);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_unprintable_byte_is_escaped_anywhere),
        cmocka_unit_test(a_hash_ends_with_the_last_bytes_as_one_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
