/*
 * Something to attach to. Says "ready", and obeys lines from stdin, answering each with "done":
 *   work MS    spin in `work`             crowd      every idle thread touches a page
 *   second MS  the second thread spins    load PATH  the second thread loads a library
 *   plugin MS  spin in that library       faults     each breeding line touches pages
 * Arguments: how many idle threads there are, and how many lines of threads breed without pause.
 */
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 50, THREAD_STACK = 256 << 10 };

static sem_t crowd_gate, second_gate, done;
static pthread_attr_t detached;
static atomic_bool stops_breeding;
static char line[4096];
static void (*plugin_work)(double);

static KEPT void work(double ms)
{
    SPIN_MS(ms);
}

static KEPT void second_work(double ms)
{
    SPIN_MS(ms);
}

static KEPT void touch_pages(size_t count)
{
    size_t page = (size_t)getpagesize();
    volatile char *pages =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++)
        pages[i * page] = 1;
}

static KEPT void *idle_thread(void *unused)
{
    sem_wait(&crowd_gate);
    touch_pages(1);
    sem_post(&done);
    return unused;
}

static KEPT void *second_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "second (2)");
    for (sem_post(&done); sem_wait(&second_gate) == 0; sem_post(&done)) {
        if (strncmp(line, "load ", 5) == 0)
            *(void **)&plugin_work = dlsym(dlopen(line + 5, RTLD_NOW), "plugin_work");
        else
            second_work(strtod(strchr(line, ' '), NULL));
    }
    return unused;
}

static void start(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, &detached, run, NULL) != 0)
        abort();
}

static void *breed(void *unused)
{
    if (stops_breeding) {
        touch_pages(PAGES);
        sem_post(&done);
    } else {
        usleep(500);
        start(breed);
    }
    return unused;
}

static void release(sem_t *gate, long threads)
{
    for (long i = 0; gate && i < threads; i++)
        sem_post(gate);
    for (long i = 0; i < threads; i++)
        sem_wait(&done);
}

int main(int argc, char **argv)
{
    long idle = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    long breeding = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    sem_init(&crowd_gate, 0, 0);
    sem_init(&second_gate, 0, 0);
    sem_init(&done, 0, 0);
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&detached, THREAD_STACK);
    start(second_thread);
    release(NULL, 1);
    for (long i = 0; i < idle + breeding; i++)
        start(i < idle ? idle_thread : breed);
    for (puts("ready"); fflush(stdout) == 0 && fgets(line, sizeof(line), stdin); puts("done")) {
        *strchrnul(line, '\n') = '\0';
        double ms = strtod(strchrnul(line, ' '), NULL);
        stops_breeding |= line[0] == 'f';
        if (line[0] == 'w')
            work(ms);
        else if (line[0] == 'p')
            plugin_work(ms);
        else if (line[0] == 'c')
            release(&crowd_gate, idle);
        else if (line[0] == 'f')
            release(NULL, breeding);
        else
            release(&second_gate, 1);
    }
    return 0;
}
