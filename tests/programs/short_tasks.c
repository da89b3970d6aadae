/*
 * short_tasks thread|process COUNT: does the same short piece of work COUNT times in a new task
 * each time, and COUNT times in the first one. Prints the CPU time of both.
 */
#include "spin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORK(sum)                    \
    double before = thread_ms();     \
    for (int i = 0; i < 250000; i++) \
        STAY();                      \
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
    for (long i = 0; i < turns; i++) {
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
