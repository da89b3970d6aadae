#include "rdma/softdev/device/engine/own_thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

struct thread_start {
    const char *name;
    void (*run)(void);
    sem_t is_running;
};

static void *begin(void *data)
{
    struct thread_start *start = data;
    void (*run)(void) = start->run;
    pthread_setname_np(pthread_self(), start->name);
    sem_post(&start->is_running);
    run();
    return NULL;
}

/* A starting thread holds a sanitizer's locks, which a fork at that moment would leave locked. */
int own_thread_start(const char *name, void (*run)(void))
{
    struct thread_start start = {.name = name, .run = run};
    sigset_t all, before;
    pthread_t thread;
    sem_init(&start.is_running, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread, NULL, begin, &start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure) {
        TEMP_FAILURE_RETRY(sem_wait(&start.is_running));
        pthread_detach(thread);
    }
    sem_destroy(&start.is_running);
    return failure;
}
