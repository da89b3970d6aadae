/* ELF files, CFI, jitdumps and perf maps: whole, then with seeded damage. */
#include "base/pack.h"
#include "base/text.h"
#include "object/jit.h"
#include "os/host.h"
#include "unwind/frame_state.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static size_t random_below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

static void damage(uint8_t *bytes, size_t size, unsigned *seed)
{
    static const uint8_t extremes[] = {0, 1, 0x7f, 0x80, 0xff};
    for (size_t left = 1 + random_below(seed, 12); size && left; left--)
        bytes[random_below(seed, size)] = random_below(seed, 2)
                                              ? extremes[random_below(seed, sizeof(extremes))]
                                              : random_below(seed, 256);
}

/* A copy on the heap, so that AddressSanitizer sees a read past either end. */
static struct bytes damaged_copy(struct bytes whole, unsigned *seed)
{
    size_t size = random_below(seed, 8) ? whole.size : 1 + random_below(seed, whole.size);
    uint8_t *copy = xmemdup(whole.data, size);
    damage(copy, size, seed);
    return (struct bytes){copy, size};
}

static struct elf_file *find_nothing(void *context, const struct companion_request *request)
{
    (void)context, (void)request;
    return NULL;
}

static void apply(const struct unwind_rule *rule)
{
    static const struct architecture plain = {EM_X86_64, 8, .stack_register = 7};
    static const uint8_t stack[256];
    struct frame_state state = {&plain, .known = UINT32_MAX, .stack = {stack, sizeof(stack)}};
    assert_true(rule->count <= UNWIND_REGISTERS && rule->return_register < UNWIND_REGISTERS);
    frame_apply_rule(&state, rule);
}

/* Returns at how many addresses it found both a name and a rule. */
static size_t look_up(struct elf_file *file, const GElf_Shdr *text)
{
    enum { LOOKUPS = 100 };
    struct object *object = object_new(file, (struct companion_finder){find_nothing, NULL});
    size_t found = 0;
    for (size_t i = 0; i < LOOKUPS; i++) {
        uint64_t address = text->sh_addr + text->sh_size * i / LOOKUPS;
        struct function_entry function = {0};
        struct unwind_rule rule;
        if (object_function(object, address, &function))
            assert_true(function.start <= address + 1 &&
                        strlen(function.name ?: "") < file->image.size);
        if (object_unwind_rule(object, address, &rule)) {
            apply(&rule);
            found += function.name != NULL;
        }
    }
    object_free(object);
    return found;
}

static void damaged_elf_files_are_survived(void **state)
{
    (void)state;
    OWNED(elf_file_close) struct elf_file *whole = NULL;
    if (!succeeded(elf_file_from_image("vdso", host_vdso(), &whole)) || !whole) {
        skip();
        return;
    }
    GElf_Shdr text = elf_file_section(whole, ".text")->header;
    unsigned seed = 1, opened = 0, refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct bytes image = damaged_copy(whole->image, &seed);
        /* The tables are at either end. */
        size_t part = MIN(image.size, 1024);
        damage((uint8_t *)image.data + (round % 2 ? image.size - part : 0), part, &seed);
        struct elf_file *file = NULL;
        if (succeeded(elf_file_from_image("damaged", image, &file)) && file) {
            look_up(file, &text);
            opened++;
        } else {
            refused++;
        }
        elf_file_close(file);
        free((void *)image.data);
    }
    assert_true(opened > 1000 && refused > 10);
}

static void damaged_tables_are_survived(void **state)
{
    (void)state;
    static const char *const names[] = {".eh_frame", ".symtab",   ".strtab", ".dynsym",
                                        ".dynstr",   ".rela.plt", ".plt",    ".comment"};
    OWNED(elf_file_close) struct elf_file *file = NULL;
    assert_null(elf_file_open("/proc/self/exe", &file));
    const GElf_Shdr *text = &elf_file_section(file, ".text")->header;
    size_t when_whole = look_up(file, text), harmed = 0;
    assert_true(when_whole > 80);
    unsigned seed = 2;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct elf_section *section = elf_file_section(file, names[i]);
        struct bytes whole = elf_section_content(file, section);
        for (int round = 0; whole.size && round < (i ? 50 : 600); round++) {
            section->content = damaged_copy(whole, &seed);
            for (int more = round % 30; more; more--)
                damage((uint8_t *)section->content.data, section->content.size, &seed);
            harmed += look_up(file, text) < when_whole;
            free((void *)section->content.data);
            section->content = whole;
        }
    }
    assert_true(harmed > 100);
}

static void random_expressions_end(void **state)
{
    (void)state;
    static const struct architecture plain = {EM_X86_64, 8, .stack_register = 7};
    static const uint8_t stack[64] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    unsigned seed = 3, evaluated = 0;
    for (int round = 0; round < 100000; round++) {
        uint8_t code[8] = {0x30 + round % 32};
        for (size_t i = 1; i < sizeof(code); i++)
            code[i] = random_below(&seed, random_below(&seed, 4) ? 0x38 : 0x100);
        struct frame_state frame = {&plain, .known = 0xffff, .stack = {stack, sizeof(stack)}};
        uint64_t initial = UINT64_C(1) << 63, result;
        evaluated += frame_evaluate(&frame, (struct bytes){code, 1 + round % 7}, &initial, &result);
    }
    assert_true(evaluated > 10000);
}

static const char *name_at(const struct name_table *table, uint64_t address, uint64_t time)
{
    const struct named_range *range = name_table_find(table, address, time, NULL);
    return range ? range->function.name : "none";
}

/* What is found holds the address, also after a trip through a recording's header. */
static void check_table(struct name_table *table)
{
    name_table_sort(table);
    OWNED(name_table) struct name_table copy = {0};
    json_t *carried = name_table_to_json(table);
    name_table_from_json(&copy, carried);
    json_decref(carried);
    assert_int_equal(copy.ranges.count, table->ranges.count);
    for (uint64_t address = 0x1000; address < 0x3100; address += 0x88) {
        const struct named_range *range = name_table_find(&copy, address, UINT64_MAX, NULL);
        assert_int_equal(!range, !name_table_find(table, address, UINT64_MAX, NULL));
        OWNED(vector) source_frames frames = {0};
        if (range) {
            assert_true(range->start <= address && address < range->end);
            name_table_frames(&copy, range, address, &frames);
        }
    }
}

static void perf_maps(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "1000 100 first one\n0x2000 0x100 second\nnot a line\n3000 100 last",
        "\xef\xbb\xbf"
        "1000 100 first one\r\n\r\n2000\t100  second \r\n2100 100\r\n3000 100 last\r\n",
    };
    unsigned seed = 4;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct bytes whole = {(const uint8_t *)texts[i], strlen(texts[i])};
        OWNED(name_table) struct name_table table = {0};
        jit_read_perf_map(&table, whole);
        check_table(&table);
        assert_string_equal(name_at(&table, 0x10ff, 0), "first one");
        assert_string_equal(name_at(&table, 0x2000, 0), "second");
        assert_string_equal(name_at(&table, 0x2100, 0), "none");
        assert_string_equal(name_at(&table, 0x3000, 0), "last");
        for (int round = 0; round < 2000; round++) {
            struct bytes text = damaged_copy(whole, &seed);
            name_table_cleanup(&table);
            jit_read_perf_map(&table, text);
            free((void *)text.data);
            check_table(&table);
        }
    }
}

static void pack_record(byte_vector *dump, uint32_t type, const uint64_t *words, size_t count,
                        const char *text)
{
    pack_u32(dump, type);
    pack_u32(dump, (uint32_t)(8 + 8 * count + strlen(text) + 1));
    pack_bytes(dump, words, 8 * count);
    pack_string(dump, text, 1);
}

static void jitdumps(void **state)
{
    (void)state;
    OWNED(vector) byte_vector dump = {0};
    pack_bytes(&dump, (uint32_t[10]){0x4a695444, 1, 40}, 40);
    pack_record(&dump, 2, (uint64_t[]){10, 0x1000, 1, 0x1000, 42}, 5, "toy.js");
    pack_record(&dump, 0, (uint64_t[]){10, 0, 0x1000, 0x1000, 0x100, 1}, 6, "moved");
    pack_record(&dump, 1, (uint64_t[]){20, 0, 0x2000, 0x1000, 0x2000, 0x100, 1}, 7, "");
    pack_record(&dump, 0, (uint64_t[]){30, 0, 0x1000, 0x1000, 0x100, 2}, 6, "later");
    struct bytes whole = {dump.items, dump.count};
    OWNED(name_table) struct name_table table = {0};
    assert_null(jit_read_dump(&table, whole, true));
    check_table(&table);
    assert_string_equal(name_at(&table, 0x1000, 9), "none");
    assert_string_equal(name_at(&table, 0x1000, 15), "moved");
    assert_string_equal(name_at(&table, 0x2000, 25), "moved");
    assert_string_equal(name_at(&table, 0x1000, 30), "later");
    assert_int_equal(table.frames.items[0].line, 42);
    unsigned seed = 5, refused = 0;
    for (int round = 0; round < 5000; round++) {
        struct bytes copy = damaged_copy(whole, &seed);
        name_table_cleanup(&table);
        refused += !succeeded(jit_read_dump(&table, copy, true));
        free((void *)copy.data);
        check_table(&table);
    }
    assert_in_range(refused, 1, 2500);
}

static void file_names_that_v8_freed_are_repaired(void **state)
{
    (void)state;
    static const char spoilt[] = "\x05\xfb\0\0\0\0\0\0garbage!/src/hot.js";
    OWNED(vector) byte_vector dump = {0};
    pack_bytes(&dump, (uint32_t[10]){0x4a695444, 1, 40, EM_X86_64, 0xdeadbeef}, 40);
    pack_bytes(&dump, (uint32_t[]){2, 32 + 2 * (16 + sizeof(spoilt))}, 8);
    pack_bytes(&dump, (uint64_t[]){10, 0x1000, 2}, 24);
    for (uint64_t line = 1; line <= 2; line++) {
        pack_bytes(&dump, (uint64_t[]){0x1040 + 0x10 * line, line}, 16);
        pack_bytes(&dump, spoilt, sizeof(spoilt));
    }
    pack_record(&dump, 0, (uint64_t[]){10, 0, 0x1000, 0x1000, 0x100, 1}, 6,
                "JS:*get x /home/someone/my/src/hot.js:1:17");
    OWNED(name_table) struct name_table table = {0};
    assert_null(jit_read_dump(&table, (struct bytes){dump.items, dump.count}, true));
    assert_int_equal(table.frames.count, 2);
    assert_int_equal(table.frames.items[1].line, 2);
    assert_string_equal(table.frames.items[1].file, "/home/someone/my/src/hot.js");
    unsigned seed = 6;
    for (int round = 0; round < 3000; round++) {
        struct bytes copy = damaged_copy((struct bytes){dump.items, dump.count}, &seed);
        name_table_cleanup(&table);
        error_free(jit_read_dump(&table, copy, true));
        free((void *)copy.data);
        check_table(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_elf_files_are_survived),
        cmocka_unit_test(damaged_tables_are_survived),
        cmocka_unit_test(random_expressions_end),
        cmocka_unit_test(perf_maps),
        cmocka_unit_test(jitdumps),
        cmocka_unit_test(file_names_that_v8_freed_are_repaired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
