/* Each recursive call of step() returns to a load-exclusive, where a breakpoint then lies. */
#include <unistd.h>

void step(long depth, long *counter);

/* The loop leaves by its store for an even depth, and by a branch for an odd one. */
__asm__(".globl step; .type step, %function\n"
        "step: stp x0, x1, [sp, #-32]!; str x30, [sp, #16]\n"
        "   cbz x0, 2f\n"
        "   sub x0, x0, #1; bl relay\n"
        "2: ldp x0, x1, [sp]; ldr x30, [sp, #16]; add sp, sp, #32; ret\n"
        ".size step, . - step\n"
        ".globl relay; .type relay, %function\n"
        "relay: stp x0, x1, [sp, #-32]!; str x30, [sp, #16]\n"
        "   bl step\n"
        "1: ldaxr x2, [x1]; tbnz x0, #0, 3f\n"
        "   add x2, x2, #1; stlxr w3, x2, [x1]; cbnz w3, 1b\n"
        "   nop\n"
        "3: ldr x30, [sp, #16]; add sp, sp, #32; ret\n"
        ".size relay, . - relay\n");
void relay(long depth, long *counter);

int main(void)
{
    long counter = 0;
    alarm(2);
    for (int i = 0; i < 5; i++)
        relay(4, &counter);
    return counter != 5 * 3;
}
