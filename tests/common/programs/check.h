/* For programs that check themselves, and have a function for each case. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "not %s (%m)\n", #condition), exit(1)))

#define CASE(name)                               \
    if (argc > 1 && strcmp(argv[1], #name) == 0) \
    name(), exit(0)

static inline double wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
