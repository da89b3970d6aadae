/* Five calls of step(), which runs 4 million instructions and a few: three quarters in large(), and
 * the rest in small(). With the argument "named", each call is a region of that name. */
#include "spin.h"

#include <sonde/region.h>

#define COUNT_DOWN(turns)                      \
    __asm__ volatile("   mov x9, %0\n"         \
                     "1: subs x9, x9, #1\n"    \
                     "   b.ne 1b" ::"r"(turns) \
                     : "x9", "cc")

KEPT void large(long turns)
{
    COUNT_DOWN(turns);
}

KEPT void small(long turns)
{
    COUNT_DOWN(turns);
}

KEPT void step(void)
{
    large(1500000);
    small(500000);
    STAY();
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 5; i++) {
        if (argc > 1)
            sonde_region_begin(argv[1]);
        step();
        if (argc > 1)
            sonde_region_end();
    }
    return 0;
}
