/* Is never run: tests make up samples at the first instructions of these functions. */
#include "spin.h"

#ifndef PADDING
#define PADDING 0
#endif

volatile int sink[PADDING + 1];

#if PADDING
KEPT void added(void)
{
    sink[PADDING] = 7;
}
#endif

KEPT void hash(void)
{
    sink[0] = 1;
}

KEPT void walk(void)
{
    sink[0] = 2;
}

KEPT void parse(void)
{
    sink[0] = 3;
}

KEPT void render(void)
{
    sink[0] = 4;
}

KEPT void markup(void)
{
    sink[0] = 5; /* </script><img src=x> */
}

int main(void)
{
    return sink[0];
}
