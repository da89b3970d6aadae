#include "base/heap.h"

#include "base/alloc.h"

#include <malloc.h>
#include <stdbool.h>
#include <unistd.h>

enum { HUGE_PART = 128 << 20, LARGEST_IN_HEAP = 16 << 20, USUAL_GROWTH = 1 << 20 };

void heap_prefer_huge_pages(void)
{
    static bool is_done;
    if (is_done)
        return;
    is_done = true;
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
    mallopt(M_TRIM_THRESHOLD, 2 * HUGE_PART);
    /* The advice holds only for addresses that exist, so the heap grows once, far ahead. */
    char *start = sbrk(0);
    mallopt(M_TOP_PAD, HUGE_PART);
    void *volatile block = malloc(USUAL_GROWTH);
    free(block);
    mallopt(M_TOP_PAD, USUAL_GROWTH);
    prefer_huge_pages(start, (size_t)((char *)sbrk(0) - start));
}
