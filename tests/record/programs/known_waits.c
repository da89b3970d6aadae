/* Waits in known ways, and prints the milliseconds that it spent off the CPU in each function. */
#include "spin.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static double off_cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6 - thread_ms();
}

/*
 * The scheduler's own count. A busy thread's time off the CPU would also hold what a hypervisor
 * stole from it, which is neither CPU time nor a wait.
 */
static double run_queue_ms(void)
{
    char line[128] = "", *second;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || !fgets(line, sizeof(line), file))
        abort();
    fclose(file);
    (void)strtod(line, &second);
    return strtod(second, NULL) / 1e6;
}

static KEPT void in_sleep(void)
{
    usleep(300000);
    STAY();
}

static KEPT void in_naps(void)
{
    for (int i = 0; i < 100; i++)
        usleep(3000);
}

static KEPT void in_lock(void)
{
    pthread_mutex_lock(&lock);
    STAY();
}

static KEPT void in_read(void)
{
    char byte;
    (void)!read(ends[0], &byte, 1);
    STAY();
}

static KEPT void in_contest(void)
{
    SPIN_MS(150);
}

static void measure(const char *name, void (*function)(void), double (*waited_ms)(void))
{
    double before = waited_ms();
    function();
    printf("%s %f\n", name, waited_ms() - before);
}

static void *partner(void *unused)
{
    pthread_mutex_lock(&lock);
    (void)!write(ends[1], "", 1);
    usleep(200000);
    pthread_mutex_unlock(&lock);
    usleep(250000);
    (void)!write(ends[1], "", 1);
    SPIN_MS(150);
    return unused;
}

int main(void)
{
    cpu_set_t one = {0};
    CPU_SET((size_t)sched_getcpu(), &one);
    pthread_t thread;
    char byte;
    if (sched_setaffinity(0, sizeof(one), &one) != 0 || pipe(ends) != 0)
        return 1;
    measure("in_sleep", in_sleep, off_cpu_ms);
    measure("in_naps", in_naps, off_cpu_ms);
    if (pthread_create(&thread, NULL, partner, NULL) != 0 || read(ends[0], &byte, 1) != 1)
        return 1;
    measure("in_lock", in_lock, off_cpu_ms);
    measure("in_read", in_read, off_cpu_ms);
    measure("in_contest", in_contest, run_queue_ms);
    return pthread_join(thread, NULL);
}
