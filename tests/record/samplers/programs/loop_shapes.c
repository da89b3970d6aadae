/* Loops that compilers rotate, give several back edges or copy in part. Each has 50 trips. */
#include "spin.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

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

enum { SHAPE_COUNT = sizeof(shapes) / sizeof(*shapes) };

static void *loop_forever(void *shape)
{
    (*(void (*const *)(long, long))shape)(LONG_MAX, 0);
    return NULL;
}

/* Says "ready" once a thread is well inside each loop, and ends with its input. */
static int run_endless_loops(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (size_t i = 0; i < SHAPE_COUNT; i++) {
        pthread_t thread;
        clockid_t clock;
        struct timespec used = {0};
        if (pthread_create(&thread, NULL, loop_forever, (void *)&shapes[i]) != 0 ||
            pthread_getcpuclockid(thread, &clock) != 0)
            return 1;
        while (clock_gettime(clock, &used) == 0 && !used.tv_sec && used.tv_nsec < 10000000)
            usleep(1000);
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < SIZE; i++)
        noise[i] = (unsigned char)random();
    if (argc > 1 && strcmp(argv[1], "endless") == 0)
        return run_endless_loops();
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    for (long round = 0; round < rounds; round++)
        for (size_t i = 0; i < SHAPE_COUNT; i++)
            shapes[i](trips, round * 53);
    return 0;
}
