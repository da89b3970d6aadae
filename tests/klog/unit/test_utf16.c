/* A log gives the same text however reads divide it. */
#include "klog/input/utf16.h"

#include "base/cleanup.h"
#include "base/pack.h"

#include <setjmp.h>

#include <cmocka.h>

static void expect_text(struct bytes log, const char *text)
{
    for (size_t step = 1; step <= log.size; step++) {
        struct utf16_reader reader = {0};
        OWNED(vector) byte_vector found = {0};
        for (size_t at = 0; at < log.size; at += step) {
            struct bytes piece = {log.data + at, MIN(step, log.size - at)};
            piece = utf16_read(&reader, piece);
            pack_bytes(&found, piece.data, piece.size);
        }
        utf16_reader_cleanup(&reader);
        assert_int_equal(found.count, strlen(text));
        assert_memory_equal(found.items, text, found.count);
    }
}

#define LOG(literal)                                    \
    (struct bytes)                                      \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }

static void both_byte_orders_are_converted(void **state)
{
    (void)state;
    expect_text(LOG("\xff\xfez\0\x00\x4e\x3d\xd8\x00\xde\n\0"), "z一😀\n");
    expect_text(LOG("\xfe\xff\0z\x4e\x00\xd8\x3d\xde\x00\0\n"), "z一😀\n");
}

static void a_lone_surrogate_loses_nothing_after_it(void **state)
{
    (void)state;
    expect_text(LOG("\xff\xfe\x3d\xd8y\0z\0"), "\xef\xbf\xbdyz");
}

static void other_logs_pass_through(void **state)
{
    (void)state;
    expect_text(LOG("plain é\n"), "plain é\n");
    expect_text(LOG("\xff\xffz"), "\xff\xffz");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_byte_orders_are_converted),
        cmocka_unit_test(a_lone_surrogate_loses_nothing_after_it),
        cmocka_unit_test(other_logs_pass_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
