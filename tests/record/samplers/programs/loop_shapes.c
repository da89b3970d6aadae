/* Loops that compilers rotate, give several back edges or copy in part. Each has 50 trips. */
#include "spin.h"

#include <stdlib.h>

enum { SIZE = 4096 };
static volatile long trips = 50, few = 5, sink;
static unsigned char noise[SIZE];

KEPT void either_side(long count, long at)
{
    for (long i = 0; i < count; i++) {
        if (noise[(at + i) % SIZE] & 1)
            sink += 3;
        else
            sink = i;
    }
}

KEPT void skipping(long count, long at)
{
    long i = 0;
    while (i < count) {
        unsigned value = noise[(at + i++) % SIZE];
        if (value < 80)
            continue;
        sink = value;
        if (value > 200)
            continue;
        sink += 2;
    }
}

KEPT void with_state(long count, long at)
{
    int is_in_word = 0;
    for (long i = 0; i < count; i++) {
        if (noise[(at + i) % SIZE] < 90) {
            is_in_word = 0;
        } else if (!is_in_word) {
            is_in_word = 1;
            sink++;
        }
    }
}

KEPT void switching(long count, long at)
{
    for (long i = 0; i < count; i++) {
        switch (noise[(at + i) % SIZE] % 8) {
        case 0:
            sink += 1;
            break;
        case 1:
            sink *= 3;
            break;
        case 2:
            sink ^= 5;
            break;
        case 3:
            sink >>= 1;
            break;
        case 4:
            sink = i;
            break;
        default:
            break;
        }
    }
}

static KEPT void helper(long value)
{
    sink = value;
}

KEPT void calling(long count, long at)
{
    for (long i = 0; i < count; i++)
        if (__builtin_expect(noise[(at + i) % SIZE] < 100, 0))
            helper(i);
}

/* This one has a loop of 5 trips inside. */
KEPT void nested(long count, long at)
{
    for (long i = 0; i < count; i++) {
        for (long j = few; j > 0; j--)
            if (noise[(at + i + j) % SIZE] & 1)
                sink = j;
        sink = i;
    }
}

static void (*const shapes[])(long, long) = {either_side, skipping, with_state,
                                             switching,   calling,  nested};

/* With a second argument, each loop is entered once, so that no entry is seen. */
int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1, together = argc > 2 ? rounds : 1;
    for (int i = 0; i < SIZE; i++)
        noise[i] = (unsigned char)random();
    for (long round = 0; round < rounds; round += together)
        for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
            shapes[i](trips * together, round * 53);
    return 0;
}
