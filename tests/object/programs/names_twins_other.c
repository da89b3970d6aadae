#include "spin.h"

KEPT static void helper(void)
{
    SPIN_MS(40);
}

void run_other(void)
{
    helper();
    STAY();
}
