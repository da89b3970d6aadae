/* For each line of input: page faults with measuring off, and a tenth as many in a region. */
#include <sonde/region.h>
#include <stdio.h>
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

int main(void)
{
    while (getchar() != EOF) {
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
