/* Reaches burn() through each kind of frame that is hard to unwind. */
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

KEPT void burn(void)
{
    SPIN_MS(12);
}

static void on_signal(int number)
{
    (void)number;
    burn();
    STAY();
}

static void on_fault(int number)
{
    on_signal(number);
    _exit(0);
}

KEPT void signalled(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    STAY();
}

KEPT void realigned(int size)
{
    _Alignas(128) char fixed[128];
    char variable[size];
    __asm__ volatile("" : : "r"(fixed), "r"(variable) : "memory");
    burn();
    STAY();
}

KEPT void recursive(int depth)
{
    if (depth)
        recursive(depth - 1);
    else
        burn();
    STAY();
}

static void *in_thread(void *argument)
{
    burn();
    return argument;
}

/* Its very first instruction faults, so the address before that is another function's. */
KEPT void faults_at_entry(volatile int *nowhere)
{
    *nowhere = 1;
}

KEPT __attribute__((noreturn)) void never_returns(volatile int *nowhere)
{
    burn();
    signal(SIGSEGV, on_fault);
    faults_at_entry(nowhere);
    abort();
}

/* The return address of its call lies beyond its end. */
KEPT void ends_in_a_call(volatile int *nowhere)
{
    never_returns(nowhere);
}

int main(int count, char **words)
{
    pthread_t thread;
    signalled();
    realigned(count * 100);
    recursive(200);
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    ends_in_a_call((int *)words[count]);
}
