/* Sleeps in two functions that keep their return address only in x30: its own, and syscall(). */
#include "spin.h"

#include <sys/syscall.h>
#include <unistd.h>

static const struct timespec nap = {0, 100000000};

KEPT void own_leaf(void)
{
    __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, #0; svc #0" ::"i"(SYS_nanosleep), "r"(&nap)
                     : "x0", "x1", "x8", "memory");
}

KEPT void by_own_leaf(void)
{
    own_leaf();
    STAY();
}

KEPT void by_library(void)
{
    syscall(SYS_nanosleep, &nap, NULL);
    STAY();
}

int main(void)
{
    by_own_leaf();
    by_library();
    return 0;
}
