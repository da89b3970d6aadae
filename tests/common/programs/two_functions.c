/* Three quarters of the time in heavy(), through an inlined function, and the rest in light(). */
#include "spin.h"

#ifndef SCALE
#define SCALE 1
#endif

static inline __attribute__((always_inline)) void inlined_part(void)
{
    SPIN_MS(90 * SCALE);
}

KEPT void heavy(void)
{
    inlined_part();
}

KEPT void light(void)
{
    SPIN_MS(30 * SCALE);
}

int main(void)
{
    heavy();
    light();
    return 0;
}
