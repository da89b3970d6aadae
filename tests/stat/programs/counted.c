/* Makes known numbers of page faults. The first argument picks a scene, the second is a number. */
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <sonde/region.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 2000 };

static long number;
static pthread_barrier_t barrier;
static pthread_t threads[MAX_THREADS];

KEPT static void touch(long pages)
{
    size_t page = (size_t)getpagesize(), size = (size_t)(pages + 1) * page;
    volatile char *area = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)area, size, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++)
        area[(size_t)i * page] = 1;
    munmap((void *)area, size);
}

KEPT void measured(long pages)
{
    touch(pages);
    STAY();
}

static void turn(int is_on)
{
    prctl(is_on ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE, 0, 0, 0, 0);
}

/* Tells the test, and waits for its answer. */
static void meet(void)
{
    char byte;
    if (write(1, "\n", 1) != 1 || read(0, &byte, 1) != 1)
        exit(1);
}

static void start(long index, void *(*run)(void *))
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&threads[index], &small, run, &threads[index]))
        exit(1);
}

static void join(long count)
{
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static pid_t start_busy_child(void)
{
    pid_t child = fork();
    if (child == 0)
        for (prctl(PR_SET_PDEATHSIG, SIGKILL);;)
            touch(64);
    touch(1); /* the fork has made the stack copy-on-write */
    return child;
}

static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void *in_regions(void *self)
{
    int is_left = self == threads;
    touch(1);
    for (long call = 1; call <= 3; call++) {
        sonde_region_begin(is_left ? "left" : "right");
        pthread_barrier_wait(&barrier);
        touch(is_left ? 100 * call : 700);
        if (!is_left) {
            sonde_region_begin("inner");
            touch(50);
            sonde_region_end();
        }
        pthread_barrier_wait(&barrier);
        sonde_region_end();
        touch(333);
    }
    return NULL;
}

static void regions(void)
{
    pid_t child = start_busy_child();
    pthread_barrier_init(&barrier, NULL, 2);
    start(0, in_regions);
    start(1, in_regions);
    join(2);
    end_child(child);
}

static void *briefly(void *self)
{
    sonde_region_begin("job");
    touch(10);
    sonde_region_end();
    return self;
}

static void many_jobs(void)
{
    for (long i = 0; i < number; i++) {
        start(0, briefly);
        join(1);
    }
    sonde_region_begin("\033[1m,\"open\"");
    touch(20);
}

static void *helper(void *self)
{
    touch(1);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    touch(2000);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    touch(3000);
    return self;
}

/* While on, 500 faults here and 2000 in a thread. With a number, it first turns itself off. */
static void switches(void)
{
    if (number)
        turn(0);
    pid_t child = start_busy_child();
    pthread_barrier_init(&barrier, NULL, 2);
    start(0, helper);
    pthread_barrier_wait(&barrier);
    touch(4000);
    turn(1);
    pthread_barrier_wait(&barrier);
    touch(500);
    pthread_barrier_wait(&barrier);
    turn(0);
    pthread_barrier_wait(&barrier);
    join(1);
    end_child(child);
}

/* Two children that are forked while on. The second works after its parent has turned off. */
static void children(void)
{
    int gate[2];
    char byte;
    if (pipe(gate))
        exit(1);
    turn(1);
    for (int is_late = 0; is_late < 2; is_late++) {
        if (fork() == 0) {
            touch(is_late && read(gate[0], &byte, 1) == 1 ? 2000 : 1000);
            _exit(0);
        }
        if (!is_late)
            wait(NULL);
    }
    turn(0);
    touch(5000);
    if (write(gate[1], "", 1) == 1)
        wait(NULL);
}

/* Each child outlives one switch, and only those forked while on count, with 1000 faults each. */
static void relay(void)
{
    for (long i = 0; i < number; i++) {
        int gate[2];
        char byte;
        if (pipe(gate))
            exit(1);
        if (fork() == 0) {
            touch(read(gate[0], &byte, 1) * (i % 2 ? 1000 : 100));
            _exit(0);
        }
        turn(i % 2 == 0);
        if (write(gate[1], "", 1) == 1)
            wait(NULL);
        close(gate[0]);
        close(gate[1]);
    }
}

static void calls(void)
{
    for (int i = 0; i < 4; i++) {
        touch(1000);
        measured(number);
    }
}

static void steps(void)
{
    for (long pages = 1000; pages <= 4000; pages *= 2) {
        meet();
        touch(pages);
    }
    meet();
}

static void *member(void *self)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 20; i++)
        touch(1);
    getppid();
    return self;
}

static void crowd(void)
{
    pthread_barrier_init(&barrier, NULL, (unsigned)number + 1);
    for (long i = 0; i < number; i++)
        start(i, member);
    pthread_barrier_wait(&barrier);
    meet();
    pthread_barrier_wait(&barrier);
    join(number);
}

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool is_attached;
static long started;

static void *late_member(void *self)
{
    pthread_rwlock_rdlock(&gate);
    getppid();
    return self;
}

static void *keep_starting(void *self)
{
    for (started = 1; started < MAX_THREADS && !is_attached; started++) {
        start(started, late_member);
        usleep(200);
    }
    return self;
}

/* Starts threads until the test answers. Then each calls getppid, and it prints how many did. */
static void growth(void)
{
    pthread_rwlock_wrlock(&gate);
    start(0, keep_starting);
    meet();
    is_attached = 1;
    join(1);
    pthread_rwlock_unlock(&gate);
    for (long i = 1; i < started; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", started - 1);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"regions", regions},   {"jobs", many_jobs}, {"switches", switches},
                  {"children", children}, {"calls", calls},    {"steps", steps},
                  {"crowd", crowd},       {"growth", growth},  {"relay", relay}};
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    return 0;
}
