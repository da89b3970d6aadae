/* Random tables, as people save, paste and damage them, beside the symbols they were made from. */
#include "base/lines.h"
#include "base/map.h"
#include "base/pack.h"
#include "base/text.h"
#include "object/elf/kallsyms.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { ROUNDS = 300, GROUPS = 3, FUNCTIONS = 24, LINES = GROUPS * FUNCTIONS };
static const char *const module_names[GROUPS] = {NULL, "disk", "net"};

struct model {
    uint64_t starts[GROUPS][FUNCTIONS];
    size_t line_ends[LINES];
    byte_vector text;
};

static void model_cleanup(struct model *model)
{
    vector_free(&model->text);
}

static uint64_t random_below(uint64_t limit)
{
    static uint64_t seed = 1;
    return hash_word(hash_word(seed++)) % limit;
}

/* The core's first and last are the labels that every table has. */
static char *name_of(size_t group, size_t index)
{
    if (!group && (index == 0 || index == FUNCTIONS - 1))
        return xstrdup(index ? "_etext" : "_text");
    return xformat("function_%zu_%zu", group, index);
}

static void model_make(struct model *model)
{
    static const char *const quotes[] = {"", "> ", ">>", "    "}, *const ends[] = {"\n", "\r\n"};
    const char *quote = quotes[random_below(4)], *end = ends[random_below(2)];
    for (size_t group = 0; group < GROUPS; group++) {
        uint64_t at = UINT64_C(0xffffffff81000000) + (group << 29) + (random_below(100) << 21);
        for (size_t i = 0; i < FUNCTIONS; i++, at += 16 + 16 * random_below(40))
            model->starts[group][i] = at;
        for (size_t line = 0; line < FUNCTIONS; line++) {
            size_t i = group ? line * 7 % FUNCTIONS : line; /* a module's are in no order */
            OWNED(free) char *name = name_of(group, i);
            OWNED(free) char *module = group ? xformat("\t[%s]", module_names[group]) : xstrdup("");
            OWNED(free)
            char *text = xformat("%s%016" PRIx64 " %c %s%s", quote, model->starts[group][i],
                                 "tTwW"[random_below(4)], name, module);
            pack_bytes(&model->text, text, strlen(text));
            model->line_ends[group * FUNCTIONS + line] = model->text.count;
            pack_bytes(&model->text, end, strlen(end));
        }
    }
}

/* Fails on a wrong name. Returns how many functions have the right one. */
static size_t count_named(const struct model *model, size_t size)
{
    OWNED(free) uint8_t *text = xmemdup(model->text.items, size); /* so that overruns are seen */
    OWNED(kallsyms_free) struct kallsyms *table = NULL;
    if (!succeeded(kallsyms_parse((struct bytes){text, size}, &table)))
        return 0;
    size_t count = 0;
    for (size_t group = 0; group < GROUPS; group++) {
        const struct symbol_table *functions = kallsyms_functions(table, module_names[group]);
        for (size_t i = 0; functions && i < FUNCTIONS; i++) {
            const struct symbol_entry *found =
                symbol_table_find(functions, model->starts[group][i] + random_below(16)).best;
            OWNED(free) char *name = name_of(group, i);
            if (found)
                assert_string_equal(found->name, name);
            count += found != NULL;
        }
    }
    return count;
}

static void whole_tables_name_everything(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        OWNED(model) struct model model = {0};
        model_make(&model);
        assert_int_equal(count_named(&model, model.text.count), LINES - 1);
    }
}

static void a_cut_within_a_line_gives_no_wrong_name(void **state)
{
    (void)state;
    size_t named = 0;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        OWNED(model) struct model model = {0};
        model_make(&model);
        named += count_named(&model, model.line_ends[random_below(LINES)] - 1 - random_below(20));
    }
    assert_true(named > 0);
}

static void damage_is_refused_or_survived(void **state)
{
    (void)state;
    size_t refused = 0;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        OWNED(model) struct model model = {0};
        model_make(&model);
        for (uint64_t left = 1 + random_below(6); left; left--)
            model.text.items[random_below(model.text.count)] =
                "\n\t []0f$(\0\xff"[random_below(11)];
        struct bytes text = {model.text.items, model.text.count};
        OWNED(kallsyms_free) struct kallsyms *table = NULL;
        kallsyms_fingerprint(text);
        if (succeeded(kallsyms_parse(text, &table)))
            assert_non_null(kallsyms_functions(table, NULL));
        else
            refused++;
    }
    assert_in_range(refused, 1, 10 * ROUNDS - 1);
}

static void hex_words_are_read_as_strtoull_reads_them(void **state)
{
    (void)state;
    static const char letters[] = "0123456789abcdefABCDEF", strays[] = "/:@G`g\x10\x80\xb1\xe1";
    for (int round = 0; round < 100 * ROUNDS; round++) {
        char word[24] = "", *end;
        size_t length = 1 + random_below(18);
        for (size_t i = 0; i < length; i++)
            word[i] = letters[random_below(strlen(letters))];
        if (round % 2)
            word[random_below(length)] = strays[random_below(strlen(strays))];
        uint64_t expected = strtoull(word, &end, 16);
        struct cursor text = cursor_over((struct bytes){(uint8_t *)word, length}, false);
        uint64_t value = line_hex(&text);
        assert_int_equal(text.failed, *end || length > 16);
        assert_true(text.failed || value == expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_tables_name_everything),
        cmocka_unit_test(a_cut_within_a_line_gives_no_wrong_name),
        cmocka_unit_test(damage_is_refused_or_survived),
        cmocka_unit_test(hex_words_are_read_as_strtoull_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
