/* Of argv[1] ms, spends 60% in heavy(), 30% in shared() and 10% in code inlined into host().
 * Two thirds of shared() are for left(), one third for right(). */
#include "spin.h"

#include <stdlib.h>

KEPT void heavy(double ms)
{
    SPIN_MS(ms); /* line of heavy */
}

KEPT void shared(double ms)
{
    SPIN_MS(ms); /* line of shared */
}

static inline __attribute__((always_inline)) void guest(double ms)
{
    SPIN_MS(ms); /* line of guest */
}

KEPT void host(double ms)
{
    guest(ms);
    STAY();
}

KEPT void left(double ms)
{
    heavy(ms * 0.6);
    shared(ms * 0.2);
    STAY();
}

KEPT void right(double ms)
{
    shared(ms * 0.1);
    host(ms * 0.1);
    STAY();
}

int main(int argc, char **argv)
{
    double ms = argc > 1 ? strtod(argv[1], NULL) : 200;
    left(ms);
    right(ms);
    return 0;
}
