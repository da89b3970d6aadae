/* Callers whose CFA rule changes after an expression, as in libgcrypt's assembly. For x86-64. */
#include <execinfo.h>
#include <stddef.h>

/* The CFA is rsp + 48 at the call. The expression's length is no offset that would work. */
#define EXPRESSION ".cfi_escape 0x0f, 2, 0x77, 48\n"
#define CALLER(name, rules)                                                                       \
    void name(void);                                                                              \
    __asm__(".text; .type " #name ", @function\n" #name ": .cfi_startproc; sub $40, %rsp\n" rules \
            "\ncall burn; add $40, %rsp; .cfi_def_cfa %rsp, 8; ret\n"                             \
            ".cfi_endproc; .size " #name ", . - " #name)

CALLER(register_after, ".cfi_def_cfa %rbx, 48\n" EXPRESSION ".cfi_def_cfa_register %rsp");
CALLER(offset_after, EXPRESSION ".cfi_def_cfa_offset 16");
CALLER(signed_offset_after, EXPRESSION ".cfi_escape 0x13, 0x7e");
CALLER(offset_then_register, EXPRESSION ".cfi_def_cfa_offset 48; .cfi_def_cfa_register %rsp");
CALLER(expression_restored,
       EXPRESSION ".cfi_remember_state; .cfi_def_cfa %rbx, 16; .cfi_restore_state");
CALLER(register_restored,
       ".cfi_def_cfa_offset 48; .cfi_remember_state; .cfi_escape 0x0f, 2, 0x77, 16\n"
       ".cfi_restore_state");
CALLER(hidden_offset_restored,
       ".cfi_def_cfa_offset 48\n" EXPRESSION ".cfi_remember_state; .cfi_def_cfa_offset 16\n"
       ".cfi_restore_state; .cfi_def_cfa_register %rsp");

static void *main_returns_to;
static int has_libgcc_failed;

__attribute__((noinline)) void burn(void)
{
    for (volatile int turn = 0; turn < 10000000; turn++)
        continue;
    void *callers[4] = {NULL};
    backtrace(callers, 4);
    has_libgcc_failed |= callers[3] != main_returns_to;
}

int main(void)
{
    main_returns_to = __builtin_return_address(0);
    register_after();
    offset_after();
    signed_offset_after();
    offset_then_register();
    expression_restored();
    register_restored();
    hidden_offset_restored();
    return has_libgcc_failed;
}
