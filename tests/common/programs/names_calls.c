/*
 * Reaches one hot function through inlined calls, a cold part and a callback from libc. With an
 * argument it then waits for its input to end.
 */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>

#ifndef HOT
#define HOT burn
#endif

KEPT void HOT(void)
{
    SPIN_MS(15);
}

static inline __attribute__((always_inline)) void inner(void)
{
    HOT();
    STAY();
}

static inline __attribute__((always_inline)) void middle(void)
{
    inner();
    STAY();
}

KEPT __attribute__((cold)) void rarely(void)
{
    HOT();
    STAY();
}

static int compare(const void *a, const void *b)
{
    middle();
    return *(const int *)a - *(const int *)b;
}

KEPT void outer(int is_rare)
{
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof(*pair), compare);
    if (is_rare)
        rarely();
    middle();
}

int main(int count, char **words)
{
    outer(count > 0 && words);
    if (count > 1)
        getchar();
    return 0;
}
