/* For each number on stdin, spends that many ms and then prints its pid.
 * With an argument, first takes that as its thread's name. */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifndef STACK_BYTES
#define STACK_BYTES 8
#endif

KEPT void serve(double ms)
{
    SPIN_MS(ms);
}

int main(int argc, char **argv)
{
    char room[STACK_BYTES] = {0};
    __asm__ volatile("" : : "r"(room) : "memory");
    if (argc > 1)
        prctl(PR_SET_NAME, argv[1]);
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        serve(strtod(line, NULL));
        printf("%d\n", getpid());
        fflush(stdout);
    }
    return 0;
}
