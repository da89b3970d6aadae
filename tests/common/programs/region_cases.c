/* Programs that say what to measure. Functions named outside_* must get no samples. */
#include "spin.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <sonde/region.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPINNER(name, ms)       \
    static KEPT void name(void) \
    {                           \
        SPIN_MS(ms);            \
    }
SPINNER(inside, 60)
SPINNER(inside_too, 60)
SPINNER(outside, 60)
SPINNER(outside_child, 120)

static void measure(int is_on)
{
    if (syscall(SYS_prctl, is_on ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE) != 0)
        abort();
}

static pthread_barrier_t barrier;

static void *bystander(void *unused)
{
    pthread_barrier_wait(&barrier);
    inside_too();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    outside();
    return unused;
}

static void start_child(void)
{
    if (fork() == 0) {
        outside_child();
        _exit(0);
    }
}

static void switches(void)
{
    pthread_t thread;
    measure(0);
    start_child();
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, bystander, NULL);
    outside();
    measure(1);
    pthread_barrier_wait(&barrier);
    inside();
    pthread_barrier_wait(&barrier);
    measure(0);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    wait(NULL);
}

static void *second_region(void *unused)
{
    sonde_region_begin("second");
    sonde_region_begin("nested");
    inside_too();
    sonde_region_end();
    sonde_region_end();
    return unused;
}

static void named(void)
{
    pthread_t thread;
    start_child();
    sonde_region_begin("first");
    pthread_create(&thread, NULL, second_region, NULL);
    inside();
    sonde_region_end();
    outside();
    pthread_join(thread, NULL);
    wait(NULL);
}

static unsigned long long count_of(int fd)
{
    unsigned long long count = 0;
    return read(fd, &count, sizeof(count)) == sizeof(count) ? count : 0;
}

static void own_events(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof(attr),
                                   .config = PERF_COUNT_SW_TASK_CLOCK,
                                   .disabled = 1,
                                   .exclude_kernel = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    assert(fd >= 0);
    errno = EDOM;
    sonde_region_begin("leaves errno and own events alone");
    SPIN_MS(1);
    assert(errno == EDOM && count_of(fd) == 0);
    measure(1);
    sonde_region_end();
    SPIN_MS(2);
    measure(0);
    unsigned long long count = count_of(fd);
    SPIN_MS(1);
    assert(count > 1000000 && count_of(fd) == count);
}

/* Switches all the time until its input ends, and then some more. */
static void keep_switching(void)
{
    fcntl(0, F_SETFL, O_NONBLOCK);
    puts("ready");
    fflush(stdout);
    for (int more = 100; more; more -= read(0, &(char){0}, 1) == 0) {
        sonde_region_begin("turn");
        measure(more & 1);
        sonde_region_end();
    }
    puts("survived");
}

static void daemonize(void)
{
    if (fork() == 0) {
        setsid();
        keep_switching();
    }
}

static void command(const char *text)
{
    char ack[5];
    int commands = open("ctl", O_WRONLY), acks = open("ack", O_RDONLY);
    if (write(commands, text, strlen(text)) < 0 || read(acks, ack, 5) != 5 ||
        memcmp(ack, "ack\n", 5) != 0)
        abort();
    close(commands);
    close(acks);
}

static void controlled(void)
{
    outside();
    command("enable\n");
    inside();
    command("disable");
    outside();
    command("ping\n");
    command("dance\n");
    command("stop\n");
    pause();
}

static void *unwatched_thread(void *unused)
{
    outside();
    return unused;
}

KEPT void watched(int depth)
{
    pthread_t thread;
    if (depth) {
        watched(depth - 1);
        SPIN_MS(10);
        return;
    }
    pthread_create(&thread, NULL, unwatched_thread, NULL);
    inside();
    pthread_join(thread, NULL);
}

static void *call_watched(void *unused)
{
    outside();
    watched(3);
    outside();
    return unused;
}

static void function(void)
{
    pthread_t thread;
    start_child();
    pthread_create(&thread, NULL, call_watched, NULL);
    watched(0);
    pthread_join(thread, NULL);
    wait(NULL);
}

KEPT void touch(char *memory, long pages)
{
    for (long i = 0; i < pages; i++)
        memory[i * 4096] = 1;
}

static volatile int is_touching, has_input_ended;

static void *keep_touching(void *unused)
{
    for (; !has_input_ended; is_touching = 1)
        touch(NULL, 0);
    return unused;
}

/* Leaves behind threads that do nothing but call a function. */
static void busy_daemon(void)
{
    pthread_t threads[4];
    int ready[2];
    if (pipe(ready) != 0 || fork() != 0) {
        (void)!read(ready[0], &(char){0}, 1);
        return;
    }
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, keep_touching, NULL);
    while (!is_touching)
        usleep(1000);
    (void)!write(ready[1], "", 1);
    puts("ready");
    fflush(stdout);
    has_input_ended = getchar() == EOF;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    puts("survived");
}

static void faults(void)
{
    char *memory =
        mmap(NULL, 300 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touch(memory, 100);
    sonde_region_begin("touch");
    touch(memory + (100 << 12), 77);
    sonde_region_end();
    touch(memory + (200 << 12), 100);
}

static void odd_names(void)
{
    static char long_name[5000];
    memset(long_name, 'x', sizeof(long_name) - 1);
    const char *names[] = {long_name, NULL, "\033[31m\n"};
    sonde_region_end();
    for (int i = 0; i < 3; i++) {
        sonde_region_begin(names[i]);
        SPIN_MS(20);
        sonde_region_end();
    }
}

static void status(void)
{
    execlp("cat", "cat", "/proc/self/status", NULL);
}

#define CASE(name)                               \
    if (argc > 1 && strcmp(argv[1], #name) == 0) \
    return name(), 0

int main(int argc, char **argv)
{
    CASE(switches);
    CASE(named);
    CASE(own_events);
    CASE(keep_switching);
    CASE(daemonize);
    CASE(controlled);
    CASE(function);
    CASE(busy_daemon);
    CASE(faults);
    CASE(odd_names);
    CASE(status);
    return 2;
}
