/* Calls step() 20 times, in the way that argv[1] names. Some ways use a jump of no library's. */
#include "spin.h"

#include <string.h>
#include <unistd.h>

static void *outside[5];
static const char *way;
static volatile int returns;

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

KEPT void jump(void)
{
    __builtin_longjmp(outside, 1);
}

/* A fence that stores to the return address, and a loop that starts at the first instruction. */
void step(int turns, int leaves);
#ifdef __aarch64__
__asm__(".globl step; .type step, %function\n"
        "step: subs w0, w0, #1; b.ne step\n"
        "      cbnz w1, jump\n"
        "      ret\n"
        ".size step, . - step");
#else
__asm__(".globl step; .type step, @function\n"
        "step: dec %edi; jnz step\n"
        "      lock orq $0, (%rsp)\n"
        "      test %esi, %esi; jnz jump\n"
        "      ret\n"
        ".size step, . - step");
#endif

/* Its frame is large, so nothing nearer to main overwrites that of step. */
KEPT void from_deeper(int leaves)
{
    volatile char room[1 << 16];
    room[0] = 0;
    step(1, leaves);
    (void)room[0];
}

KEPT void one_call(int number)
{
    if (__builtin_setjmp(outside))
        return;
    if (is("deeper") && number % 2 == 0)
        from_deeper(1);
    else if (is("last") && number == 19)
        from_deeper(1);
    else
        step(is("loop") ? 3 : 1, is("same depth") && number % 2 == 0);
    returns++; /* so that a jump does not pass the return address */
}

int main(int count, char **words)
{
    way = words[count - 1];
    for (int number = 0; number < 20; number++)
        one_call(number);
    _exit(0);
}
