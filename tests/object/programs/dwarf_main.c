/* Needs no C library, so that it links for any machine. */
#include "dwarf_shared.h"

volatile int sink;

__attribute__((cold, noinline)) void complain(int value)
{
    sink = -value;
}

__attribute__((noinline)) int with_cold_part(int value)
{
    if (value > 1000) {
        complain(scale_twice(value));
        complain(scale(sink));
        return sink;
    }
    return scale(value);
}

int main(int argc, char **argv)
{
    static struct samples samples;
    for (int i = 0; i < argc && i < 16; i++)
        samples.values[samples.count++] = scale_twice(argv[i][0]);
#ifndef __clang__
    __attribute__((noinline)) int nested(int value)
    {
        return scale(value + argc);
    }
    sink = nested(sink);
#endif
    return with_cold_part(sum_samples(&samples));
}
