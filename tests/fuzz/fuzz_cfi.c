/* .eh_frame and .debug_frame as named parts: each rule is found, then applied to a stack. */
#include "fuzz.h"

#include "unwind/frame_state.h"

static void unwind_one_frame(const struct unwind_rule *rule, bool is_arm64)
{
    static const struct architecture architectures[] = {
        {EM_X86_64, 8, .stack_register = 7, .frame_register = 6},
        {EM_AARCH64, 8, .stack_register = 31, .frame_register = 29, .link_register = 30}};
    static const uint64_t stack[16] = {8, 16, UINT64_MAX, UINT64_C(1) << 63, 0, 24, 1};
    struct frame_state state = {&architectures[is_arm64], .known = is_arm64 ? UINT32_MAX : 0x1fff0,
                                .stack = {(const uint8_t *)stack, sizeof(stack)}};
    FUZZ_CHECK(rule->count <= UNWIND_REGISTERS && rule->return_register < UNWIND_REGISTERS);
    frame_apply_rule(&state, rule);
}

static void look_up(struct cfi *cfi)
{
    for (uint64_t address = CODE_START; cfi && address < CODE_START + CODE_SIZE; address += 61) {
        struct frame_description description;
        struct unwind_rule rule;
        if (!cfi_find(cfi, address, &description))
            continue;
        FUZZ_CHECK(description.start <= address && address < description.end);
        if (cfi_rule(&description, address, &rule))
            unwind_one_frame(&rule, address % 2);
    }
    cfi_free(cfi);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(elf_file_close) struct elf_file *file = elf_file_of_parts((struct bytes){data, size});
    look_up(cfi_from_eh_frame(file));
    look_up(cfi_from_debug_frame(file));
    return 0;
}
