/* Spends 60 ms below argv[1] frames of argv[2] bytes each. */
#include "spin.h"

#include <alloca.h>
#include <stdlib.h>
#include <string.h>

KEPT void bottom(void)
{
    SPIN_MS(60);
}

KEPT void descend(long frames, size_t bytes)
{
    /* The kernel's copy of a stack ends at the first page that was never touched. */
    char *room = memset(alloca(bytes), 1, bytes);
    if (frames > 1)
        descend(frames - 1, bytes);
    else
        bottom();
    __asm__ volatile("" : : "r"(room) : "memory");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    descend(strtol(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));
    return 0;
}
