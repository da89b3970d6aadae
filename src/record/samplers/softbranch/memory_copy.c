#include "record/samplers/softbranch/memory_copy.h"

#include "base/text.h"
#include "record/tasks/task_memory.h"

#include <fcntl.h>

/* The kernel's pages may be larger than those of the copy. */
enum { PAGE_BYTES = 4096, PAGE_WORDS = PAGE_BYTES / 8 };
/* In /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SHARED (UINT64_C(1) << 61)

struct word_use {
    uint64_t value;
    uint32_t index, mark;
};

struct copied_page {
    uint64_t address;
    bool is_readable, is_written;
    uint64_t fingerprint; /* of a shared page as it was read; 0 for a private one */
    uint32_t use_count, lowest_use, highest_use;
    uint64_t known[PAGE_WORDS / 64]; /* a bit for each word that was used or overwritten */
    uint64_t words[PAGE_WORDS];
    struct word_use uses[PAGE_WORDS];
};

enum access { PEEK, READ, WRITE };

static void forget_process(struct memory_copy *copy)
{
    map_cleanup(&copy->page_numbers);
    if (copy->tid)
        close_cleanup(&copy->page_map);
}

void memory_copy_reset(struct memory_copy *copy, int tid)
{
    forget_process(copy);
    OWNED(free) char *path = xformat("/proc/%d/pagemap", tid);
    *copy = (struct memory_copy){
        .tid = tid, .page_map = open(path, O_RDONLY | O_CLOEXEC), .pages = copy->pages};
}

static uint64_t fingerprint_of(const struct copied_page *page)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < PAGE_WORDS; i++)
        sum += hash_word(page->words[i] + i);
    return sum | 1;
}

/*
 * JIT compilers and ring buffers map one page at two addresses, and a write to our copy of one
 * would not show in the other. All that tells such twins is that they are shared and look alike.
 */
static bool has_twin(const struct memory_copy *copy, const struct copied_page *page,
                     bool only_written)
{
    for (size_t i = 0; page->fingerprint && i < copy->pages_in_use; i++) {
        const struct copied_page *other = copy->pages.items[i];
        if (other != page && other->fingerprint == page->fingerprint &&
            (other->is_written || !only_written))
            return true;
    }
    return false;
}

/* To fetch an absent page could mean waiting for a disk, or for a thread that we have stopped. */
static bool read_page(const struct memory_copy *copy, struct copied_page *page)
{
    uint64_t facts;
    uint64_t number = page->address / (uint64_t)getpagesize();
    if (pread(copy->page_map, &facts, 8, (off_t)(number * 8)) != 8)
        facts = PAGE_IS_PRESENT;
    if (!(facts & PAGE_IS_PRESENT) ||
        task_read_memory(copy->tid, page->address, page->words, PAGE_BYTES) != PAGE_BYTES)
        return false;
    page->fingerprint = facts & PAGE_IS_SHARED ? fingerprint_of(page) : 0;
    return !has_twin(copy, page, true);
}

static struct copied_page *page_at(struct memory_copy *copy, uint64_t address)
{
    uint32_t *number = map_slot(&copy->page_numbers, address);
    if (*number)
        return copy->pages.items[*number - 1];
    if (copy->pages_in_use == copy->pages.count)
        vector_push(&copy->pages, xmalloc(sizeof(struct copied_page)));
    struct copied_page *page = copy->pages.items[copy->pages_in_use++];
    *number = (uint32_t)copy->pages_in_use;
    memset(page, 0, offsetof(struct copied_page, words));
    page->address = address;
    page->lowest_use = PAGE_WORDS;
    page->is_readable = read_page(copy, page);
    return page;
}

static void note_uses(struct copied_page *page, size_t start, size_t end, enum access access,
                      uint32_t mark)
{
    for (uint32_t index = (uint32_t)start / 8; index * 8 < end; index++) {
        uint64_t *known = &page->known[index / 64], bit = UINT64_C(1) << index % 64;
        bool is_overwritten = access == WRITE && start <= index * 8 && index * 8 + 8 <= end;
        if (!(*known & bit) && !is_overwritten) {
            page->uses[page->use_count++] = (struct word_use){page->words[index], index, mark};
            page->lowest_use = MIN(page->lowest_use, index);
            page->highest_use = MAX(page->highest_use, index);
        }
        *known |= bit;
    }
}

static inline size_t transfer(struct memory_copy *copy, uint64_t address, uint8_t *to,
                              const uint8_t *from, size_t size, enum access access)
{
    size_t done = 0;
    while (done < size) {
        size_t start = (address + done) % PAGE_BYTES, length = MIN(size - done, PAGE_BYTES - start);
        struct copied_page *page = page_at(copy, address + done - start);
        if (!page->is_readable ||
            (access == WRITE && !page->is_written && has_twin(copy, page, false)))
            break;
        page->is_written |= access == WRITE;
        if (access != PEEK)
            note_uses(page, start, start + length, access, copy->mark);
        uint8_t *place = (uint8_t *)page->words + start;
        if (access == WRITE)
            memcpy(place, from + done, length);
        else
            memcpy(to + done, place, length);
        done += length;
    }
    return done;
}

bool memory_copy_read(struct memory_copy *copy, uint64_t address, void *bytes, size_t size)
{
    return transfer(copy, address, bytes, NULL, size, READ) == size;
}

bool memory_copy_write(struct memory_copy *copy, uint64_t address, const void *bytes, size_t size)
{
    return transfer(copy, address, NULL, bytes, size, WRITE) == size;
}

size_t memory_copy_peek(struct memory_copy *copy, uint64_t address, void *bytes, size_t size)
{
    return transfer(copy, address, bytes, NULL, size, PEEK);
}

static uint32_t first_change_in(const struct copied_page *page, int tid)
{
    uint64_t now[PAGE_WORDS];
    size_t size = 8 * (page->highest_use + 1 - page->lowest_use);
    bool is_there = task_read_memory(tid, page->address + 8 * page->lowest_use,
                                     now + page->lowest_use, size) == size;
    for (const struct word_use *use = page->uses; use < page->uses + page->use_count; use++)
        if (!is_there || now[use->index] != use->value)
            return use->mark;
    return NOTHING_CHANGED;
}

uint32_t memory_copy_first_change(const struct memory_copy *copy)
{
    uint32_t first = NOTHING_CHANGED;
    for (size_t i = 0; i < copy->pages_in_use; i++) {
        const struct copied_page *page = copy->pages.items[i];
        if (page->use_count && page->uses[0].mark < first) {
            uint32_t mark = first_change_in(page, copy->tid);
            first = MIN(first, mark);
        }
    }
    return first;
}

void memory_copy_cleanup(struct memory_copy *copy)
{
    vector_each(page, &copy->pages)
        free(*page);
    vector_free(&copy->pages);
    forget_process(copy);
}
