#include "record/offcpu/wait_lengths.h"

#include <math.h>
#include <stdbool.h>

enum { CLASSES_PER_DOUBLING = 8, CLASSES_PER_CONTEXT = 3 };
/* In nanoseconds. A round of peeks delays a thread by too little to disguise a longer wait. */
enum { SHORTEST_CLASS = 50000, USUAL_PEEK_DELAY = 80000, MAX_SHORT_WAIT = 400000 };
/* How far the caught waits of a class may be ahead of the missed ones, or behind. */
enum { MAX_LEAD = 8, CLEAR_LEAD = 4 };

size_t wait_length_class(uint64_t length)
{
    return (size_t)(log2(1 + (double)length / SHORTEST_CLASS) * CLASSES_PER_DOUBLING);
}

static size_t context_of(const struct wait_lengths *lengths)
{
    return MIN(wait_length_class(lengths->previous) / CLASSES_PER_CONTEXT,
               ARRAY_SIZE(lengths->sites_after) - 1);
}

static int count_catch(struct wait_lengths *lengths, size_t class, bool was_caught)
{
    int *lead = vector_at(&lengths->leads, class);
    return *lead = was_caught ? MIN(*lead + 1, MAX_LEAD) : MAX(*lead - 1, -MAX_LEAD);
}

void wait_lengths_learn(struct wait_lengths *lengths, uint32_t site, uint64_t length, uint64_t age)
{
    size_t own = wait_length_class(length);
    *vector_at(&lengths->sites, own) = site;
    if (length >= MAX_SHORT_WAIT)
        return;
    u32_vector *sites = &lengths->sites_after[context_of(lengths)];
    /* Chance catches few waits this short. If most are caught, peeks made them so long. */
    bool is_made_by_peeks = count_catch(lengths, own, true) >= CLEAR_LEAD;
    uint64_t least = is_made_by_peeks ? 0 : MAX(age, length - MIN(length, USUAL_PEEK_DELAY));
    for (size_t i = MIN(wait_length_class(least), own); i <= own; i++)
        *vector_at(sites, i) = site;
}

static uint32_t nearest(const u32_vector *sites, size_t class)
{
    for (size_t step = 0; step <= CLASSES_PER_DOUBLING; step++) {
        if (step <= class && class - step < sites->count && sites->items[class - step])
            return sites->items[class - step];
        if (class + step < sites->count && sites->items[class + step])
            return sites->items[class + step];
    }
    return 0;
}

uint32_t wait_lengths_site_near(const struct wait_lengths *lengths, size_t class)
{
    return nearest(&lengths->sites, class);
}

uint32_t wait_lengths_guess(struct wait_lengths *lengths, uint64_t length)
{
    size_t class = wait_length_class(length);
    count_catch(lengths, class, false);
    uint32_t site =
        length < MAX_SHORT_WAIT ? nearest(&lengths->sites_after[context_of(lengths)], class) : 0;
    return site ?: nearest(&lengths->sites, class);
}

void wait_lengths_cleanup(struct wait_lengths *lengths)
{
    vector_free(&lengths->sites);
    vector_free(&lengths->leads);
    for (size_t i = 0; i < ARRAY_SIZE(lengths->sites_after); i++)
        vector_free(&lengths->sites_after[i]);
}
