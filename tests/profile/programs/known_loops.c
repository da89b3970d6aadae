/* An inner loop of 8 trips, which calls rare() in one of them. */
#include "spin.h"

#include <stdlib.h>

static volatile int trips = 8, sink;

KEPT void rare(void)
{
    sink++;
}

KEPT void inner(void)
{
    for (int trip = 0; trip < trips; trip++)
        if (trip == 3)
            rare();
}

int main(int argc, char **argv)
{
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--)
        inner();
    return 0;
}
