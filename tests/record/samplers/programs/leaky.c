/* For LeakSanitizer, which stops all threads with ptrace at the exit. */
#include "spin.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile lost;

static void *idle(void *unused)
{
    for (;;)
        usleep(1000);
    return unused;
}

static KEPT void step(void)
{
    SPIN_MS(50);
    for (int i = 0; i < 10; i++)
        lost = malloc(100);
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    step();
}
