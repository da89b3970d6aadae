/* The DWARF reader on this program's own debug data: whole beside libdw, then damaged. */
#include "base/text.h"
#include "object/symbols/debug_info.h"
#include "os/file.h"

#include <elfutils/libdw.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct companion_finder no_finder;

static int open_self(void **state)
{
    struct elf_file *file = NULL;
    bool is_open = succeeded(elf_file_open("/proc/self/exe", &file));
    *state = file;
    return is_open ? 0 : -1;
}

static int close_self(void **state)
{
    elf_file_close(*state);
    return 0;
}

/* Returns how many addresses it compared. */
static size_t compare_unit(struct debug_info *info, Dwarf_Die *unit)
{
    size_t count = 0;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
        for (uint64_t address = start; address < end; address++) {
            Dwarf_Line *expected = dwarf_getsrc_die(unit, address);
            int line;
            if (dwarf_lineno(expected, &line) != 0)
                continue;
            struct source_frame frame;
            assert_true(debug_info_line(info, address, &frame));
            assert_int_equal(frame.line, line);
            assert_string_equal(path_base(frame.file),
                                path_base(dwarf_linesrc(expected, NULL, NULL)));
            count++;
        }
    return count;
}

static void lines_agree_with_libdw(void **state)
{
    OWNED(close) int fd = -1;
    assert_null(file_open_regular("/proc/self/exe", &fd));
    Dwarf *reference = dwarf_begin(fd, DWARF_C_READ);
    struct debug_info *info = debug_info_new(*state, no_finder);
    size_t count = 0;
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; !dwarf_get_units(reference, unit, &unit, NULL, NULL, &root, NULL);)
        count += compare_unit(info, &root);
    assert_true(count > 10000);
    assert_null(debug_info_problem(info));
    debug_info_free(info);
    dwarf_end(reference);
}

static void addresses_outside_the_code_have_no_frames(void **state)
{
    struct debug_info *info = debug_info_new(*state, no_finder);
    source_frames frames = {0};
    const uint64_t tombstones[] = {0, 1, UINT64_MAX - 1, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(tombstones); i++)
        debug_info_frames(info, tombstones[i], &frames);
    assert_int_equal(frames.count, 0);
    debug_info_free(info);
}

static size_t random_below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* A copy on the heap, so that AddressSanitizer sees a read past either end. */
static struct bytes damaged_copy(struct bytes whole, unsigned *seed)
{
    static const uint8_t extremes[] = {0, 1, 0x7f, 0x80, 0xff};
    size_t size = random_below(seed, 8) ? whole.size : 1 + random_below(seed, whole.size);
    uint8_t *copy = xmemdup(whole.data, size);
    size_t reach = random_below(seed, 4) ? size : MIN(size, 64); /* the first header */
    for (size_t left = 1 + random_below(seed, 40); left; left--)
        copy[random_below(seed, reach)] = random_below(seed, 2)
                                              ? extremes[random_below(seed, sizeof(extremes))]
                                              : random_below(seed, 256);
    return (struct bytes){copy, size};
}

/* Returns whether the reader noticed damage. */
static bool look_up_everywhere(struct elf_file *file)
{
    enum { LOOKUPS = 200 };
    const GElf_Shdr *text = &elf_file_section(file, ".text")->header;
    struct debug_info *info = debug_info_new(file, no_finder);
    for (size_t i = 0; i < LOOKUPS; i++) {
        uint64_t address = text->sh_addr + text->sh_size * i / LOOKUPS;
        OWNED(vector) source_frames frames = {0};
        debug_info_frames(info, address, &frames);
        struct source_frame innermost;
        if (debug_info_line(info, address, &innermost))
            assert_true(frames.count && frames.items[0].line == innermost.line);
        vector_each(frame, &frames) {
            assert_true(strlen(frame->function ?: "") < file->image.size);
            assert_true(strlen(frame->file ?: "") < file->image.size);
        }
    }
    assert_false(debug_info_defines(info, "no such function"));
    bool noticed = debug_info_problem(info);
    debug_info_free(info);
    return noticed;
}

static void damage_is_survived_and_reported(void **state)
{
    enum { ROUNDS_PER_SECTION = 40 };
    struct elf_file *file = *state;
    unsigned seed = 1, noticed = 0;
    assert_false(look_up_everywhere(file));
    for (const char *const *name = debug_info_sections; *name; name++) {
        struct elf_section *section = elf_file_section(file, *name);
        struct bytes whole = elf_section_content(file, section);
        for (int round = 0; whole.size && round < ROUNDS_PER_SECTION; round++) {
            section->content = damaged_copy(whole, &seed);
            noticed += look_up_everywhere(file);
            free((void *)section->content.data);
            section->content = whole;
        }
    }
    assert_true(noticed >= ROUNDS_PER_SECTION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_agree_with_libdw),
        cmocka_unit_test(addresses_outside_the_code_have_no_frames),
        cmocka_unit_test(damage_is_survived_and_reported),
    };
    return cmocka_run_group_tests(tests, open_self, close_self);
}
