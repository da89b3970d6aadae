/* What the later files of a series are told about the kernel's code. */
#include "record/file/synthesize.h"

#include <setjmp.h>

#include <cmocka.h>

static const struct perf_event_attr attr = {0};
static const uint64_t place = 0xffffffffc0000000;

static void note(struct synthesizer *synthesizer, struct ksymbol_record symbol)
{
    OWNED(vector) byte_vector bytes = {0};
    ksymbol_record_encode(&bytes, &symbol, &attr, &(struct record_origin){0});
    struct record record = record_at((struct bytes){bytes.items, bytes.count}, false);
    synthesizer_note(synthesizer, &record);
}

static void only_the_latest_code_in_each_place_is_kept_in_order(void **state)
{
    (void)state;
    OWNED(synthesizer) struct synthesizer synthesizer = {0};
    for (int i = 0; i < 1000; i++) {
        note(&synthesizer, (struct ksymbol_record){place, 64, "brief", false});
        note(&synthesizer, (struct ksymbol_record){place, 64, "brief", true});
    }
    note(&synthesizer, (struct ksymbol_record){place, 4096, "wide", false});
    note(&synthesizer, (struct ksymbol_record){place, 64, "last", false});

    OWNED(vector) byte_vector out = {0};
    synthesizer_write(&synthesizer, &(struct machine){0}, &(struct marks){0}, &attr, &out);
    struct cursor rest = cursor_over((struct bytes){out.items, out.count}, false);
    for (const char **name = (const char *[]){"wide", "last", NULL}; *name; name++) {
        struct record record = record_take(&rest);
        struct ksymbol_record symbol;
        assert_true(ksymbol_decode(&record, &symbol));
        assert_string_equal(symbol.name, *name);
    }
    assert_int_equal(cursor_left(&rest), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_latest_code_in_each_place_is_kept_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
