/* Unwind rules beside libdw's, all over real libraries. */
#include "object/elf/cfi.h"
#include "os/file.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void compare_cfa(const struct unwind_rule *rule, Dwarf_Frame *frame)
{
    Dwarf_Op *steps;
    size_t count;
    assert_int_equal(dwarf_frame_cfa(frame, &steps, &count), 0);
    if (rule->cfa.source == SOURCE_REGISTER) {
        assert_true(count == 1 && steps[0].atom == DW_OP_bregx);
        assert_int_equal(rule->cfa.number, steps[0].number);
        assert_int_equal(rule->cfa.operand, steps[0].number2);
    } else {
        assert_int_equal(rule->cfa.expression[0], steps[0].atom);
    }
}

static void compare_register(const struct unwind_rule *rule, Dwarf_Frame *frame, int number)
{
    struct register_rule ours = {.source = SOURCE_SAME};
    for (size_t i = 0; i < rule->count; i++)
        if (rule->registers[i].number == number)
            ours = rule->registers[i];
    Dwarf_Op room[3], *steps;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, number, room, &steps, &count), 0);
    if (ours.source == SOURCE_SAME || ours.source == SOURCE_UNDEFINED) {
        assert_int_equal(count, 0);
    } else if (ours.source == SOURCE_REGISTER) {
        assert_true(count == 1 && steps[0].atom == DW_OP_regx);
        assert_int_equal(ours.operand, steps[0].number);
    } else if (ours.source == SOURCE_AT_OFFSET || ours.source == SOURCE_IS_OFFSET) {
        assert_true(count && steps[0].atom == DW_OP_call_frame_cfa);
        assert_int_equal(ours.operand, count > 1 ? steps[1].number : 0);
        assert_int_equal(ours.source == SOURCE_IS_OFFSET,
                         steps[count - 1].atom == DW_OP_stack_value);
    } else {
        assert_true(count > 1);
        assert_int_equal(ours.expression[0], steps[1].atom);
    }
}

/* Returns whether there is a rule. */
static bool compare_at(const struct elf_file *file, const struct cfi *cfi, Dwarf_CFI *reference,
                       uint64_t address)
{
    struct frame_description description;
    struct unwind_rule rule;
    OWNED(free) Dwarf_Frame *frame = NULL;
    bool has_rule = cfi_find(cfi, address, &description) && cfi_rule(&description, address, &rule);
    assert_int_equal(has_rule, dwarf_cfi_addrframe(reference, address, &frame) == 0);
    if (!has_rule)
        return false;
    bool is_signal_frame;
    assert_int_equal(rule.return_register, dwarf_frame_info(frame, NULL, NULL, &is_signal_frame));
    assert_int_equal(rule.is_signal_frame, is_signal_frame);
    compare_cfa(&rule, frame);
    /* libdw adds a rule for the stack pointer, and on arm64 has none of its own beyond x30. */
    for (int number = 0; number <= rule.return_register; number++)
        if (file->machine != EM_X86_64 || number != 7)
            compare_register(&rule, frame, number);
    return true;
}

static void compare_file(const char *path, bool uses_linker_table)
{
    enum { STRIDE = 13 };
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)) || !file) {
        skip();
        return;
    }
    if (!uses_linker_table)
        file->segments.count = 0;
    struct cfi *cfi = cfi_from_eh_frame(file);
    Dwarf_CFI *reference = dwarf_getcfi_elf(file->elf);
    const GElf_Shdr *text = &elf_file_section(file, ".text")->header;
    size_t compared = 0;
    for (uint64_t offset = 0; offset < text->sh_size; offset += STRIDE)
        compared += compare_at(file, cfi, reference, text->sh_addr + offset);
    assert_true(compared > text->sh_size / STRIDE / 2);
    dwarf_cfi_end(reference);
    cfi_free(cfi);
}

static const char *libc_path(void)
{
    Dl_info library;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
    return library.dli_fname;
}

static void libc_agrees(void **state)
{
    (void)state;
    compare_file(libc_path(), true);
}

static void libc_agrees_by_our_own_index(void **state)
{
    (void)state;
    compare_file(libc_path(), false);
}

static void arm64_libc_agrees(void **state)
{
    (void)state;
    compare_file("/usr/aarch64-linux-gnu/lib/libc.so.6", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libc_agrees),
        cmocka_unit_test(libc_agrees_by_our_own_index),
        cmocka_unit_test(arm64_libc_agrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
