/* Enters step() 12 times from outside: directly, through a pointer and by tail calls. It has no C
 * library, whose start files would turn BTI off. Each outermost call runs the same instructions. */
#include "spin.h"

#include <sys/syscall.h>

KEPT void step(int depth);

KEPT void descend(int depth)
{
    step(depth - 1);
    STAY();
}

KEPT void step(int depth)
{
    __asm__ volatile("mov x9, #1000; 1: subs x9, x9, #1; b.ne 1b" ::: "x9", "cc");
    if (depth)
        descend(depth);
    STAY();
}

static void (*volatile pointer)(int) = step;

KEPT void by_tail_call(void)
{
    step(2);
}

KEPT void by_indirect_tail_call(void)
{
    pointer(2);
}

void _start(void) /* NOLINT(bugprone-reserved-identifier) */
{
    for (int i = 0; i < 3; i++) {
        step(2);
        pointer(2);
        by_tail_call();
        by_indirect_tail_call();
    }
    __asm__ volatile("mov x8, %0; mov x0, #0; svc #0" ::"i"(SYS_exit) : "x0", "x8");
}
