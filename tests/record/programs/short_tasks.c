/*
 * short_tasks thread|process COUNT [PAUSE_US]: does a short piece of work COUNT times in a new
 * task each time, and COUNT times in the first one. Prints the CPU time of both.
 */
#include "spin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* It varies. Turns of one length can fall in step with the sampling timer, which then hits the same
 * part of each. */
static long length;

#define WORK(sum)                              \
    double before = thread_ms();               \
    for (long left = length; left > 0; left--) \
        STAY();                                \
    *(double *)(sum) += thread_ms() - before

KEPT void *in_new_task(void *sum)
{
    WORK(sum);
    return NULL;
}

KEPT void in_first_task(double *sum)
{
    WORK(sum);
}

int main(int count, char **words)
{
    double *sums = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long turns = count > 2 ? strtol(words[2], NULL, 10) : 0;
    long pause_us = count > 3 ? strtol(words[3], NULL, 10) : 0;
    unsigned seed = 1;
    prctl(PR_SET_TIMERSLACK, 1); /* or the sampling timer would end the pauses */
    for (long i = 0; i < turns; i++) {
        length = 25000 + rand_r(&seed) % 450000;
        if (pause_us)
            usleep((useconds_t)(pause_us / 2 + rand_r(&seed) % pause_us));
        pthread_t thread;
        if (*words[1] == 't' && pthread_create(&thread, NULL, in_new_task, sums) == 0) {
            pthread_join(thread, NULL);
        } else if (fork() == 0) {
            in_new_task(sums);
            _exit(0);
        } else {
            wait(NULL);
        }
        in_first_task(sums + 1);
    }
    printf("in_new_task %f\nin_first_task %f\n", sums[0], sums[1]);
    return 0;
}
