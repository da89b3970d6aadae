/* A library whose exported function is followed by one that stripping takes away. */
#include "spin.h"

#ifndef HOT
#define HOT hidden_work
#endif

static void HOT(void);

KEPT void run_plugin(void)
{
    HOT();
    STAY();
}

KEPT static void HOT(void)
{
    SPIN_MS(30);
}
