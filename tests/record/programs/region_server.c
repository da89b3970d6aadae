/* For each line of input: page faults with measuring off, and a tenth as many in a region.
 * With an argument, that many threads go through the region 20 times instead. */
#include <pthread.h>
#include <sonde/region.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void touch(size_t pages)
{
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap((void *)memory, pages * page);
}

static void *serve_by_itself(void *unused)
{
    for (int i = 0; i < 20; i++) {
        sonde_region_begin("request");
        touch(10);
        sonde_region_end();
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[100];
    int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, serve_by_itself, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    while (!count && getchar() != EOF) {
        touch(100);
        prctl(PR_TASK_PERF_EVENTS_ENABLE);
        sonde_region_begin("request");
        touch(10);
        sonde_region_end();
        prctl(PR_TASK_PERF_EVENTS_DISABLE);
        puts("done");
        fflush(stdout);
    }
}
