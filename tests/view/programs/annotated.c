/* A loop with inlined code, a call to a neighbour and a call to libc. */
#include "spin.h"

#include <stdlib.h>

static inline __attribute__((always_inline)) unsigned long scramble(unsigned long value)
{
    return value * 2654435761U ^ value >> 7;
}

KEPT unsigned long neighbour(unsigned long value)
{
    return value / 3;
}

KEPT unsigned long work(const char *text, unsigned long turns)
{
    unsigned long sum = (unsigned long)strtod(text, NULL);
    for (unsigned long turn = 0; turn < turns; turn++) {
        sum += scramble(sum + turn);
        if (sum % 1024 == 0)
            sum = neighbour(sum);
    }
    return sum;
}

int main(int argc, char **argv)
{
    double until = thread_ms() + (argc > 1 ? strtod(argv[1], NULL) : 200);
    while (thread_ms() < until)
        work("7", 1000000);
    return 0;
}
