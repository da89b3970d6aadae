/* Runs for 10 ms of CPU time on CPU 0, and then for 30 ms on CPU 1. */
#include "spin.h"

#include <sched.h>

static int move_to(int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof(only), &only);
}

int main(void)
{
    move_to(0);
    SPIN_MS(10);
    move_to(1);
    SPIN_MS(30);
    return 0;
}
