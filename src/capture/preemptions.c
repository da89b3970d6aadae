#include "capture/preemptions.h"

#include "base/cleanup.h"

/* In place of a site's number. */
#define AT_LAST_SAMPLE UINT32_MAX
enum { KEPT_SAMPLES = 16 };

void preemptions_note_sample(struct preemptions *preemptions, uint64_t ip, const u64_vector *chain,
                             uint64_t base, struct bytes stack)
{
    preemptions->newest = (preemptions->newest + 1) % KEPT_SAMPLES;
    preemptions->has_last_sample = true;
    struct wait_site *site = vector_at(&preemptions->sampled, preemptions->newest);
    site->ip = ip;
    site->chain.count = 0;
    vector_append(&site->chain, chain->items, chain->count);
    wait_site_find_slots(site, base, stack);
}

/* The part of a site's stack that its `depth` outermost return addresses prove. */
static uint32_t add_outer_part(wait_sites *sites, const struct wait_site *site, size_t depth)
{
    const uint64_t *frames = site->chain.items;
    size_t slots = site->return_slots.count;
    /* The innermost function is left out, since its return address stays after it has returned. */
    size_t first = site->return_slots.items[slots - MIN(depth + 1, slots)].frame;
    OWNED(vector) u64_vector chain = {0};
    if (frames[0] >> 63) /* the marker of user space */
        vector_push(&chain, frames[0]);
    uint64_t ip = frames[first] - 1; /* in the call, since a leaf's address is taken as it is */
    vector_push(&chain, ip);
    vector_append(&chain, frames + first + 1, site->chain.count - first - 1);
    return wait_sites_add(sites, ip, &chain, 0, (struct bytes){0});
}

void preemptions_note_peek(struct preemptions *preemptions, const wait_sites *blocked,
                           uint64_t base, struct bytes stack)
{
    const struct wait_site *best = NULL;
    size_t best_depth = 0;
    preemptions->peeked = AT_LAST_SAMPLE;
    if (preemptions->has_last_sample) {
        const struct wait_site *last = &preemptions->sampled.items[preemptions->newest];
        if (wait_site_depth_in(last, base, stack) == last->return_slots.count)
            return;
    }
    const wait_sites *known[] = {blocked, &preemptions->sampled};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        vector_each(site, known[i]) {
            size_t depth = wait_site_depth_in(site, base, stack);
            best = depth > best_depth ? site : best;
            best_depth = MAX(best_depth, depth);
        }
    if (best)
        preemptions->peeked =
            add_outer_part(&preemptions->sites, best, best_depth) ?: AT_LAST_SAMPLE;
}

const struct wait_site *preemptions_site(struct preemptions *preemptions, uint64_t length)
{
    struct wait_lengths *lengths = &preemptions->lengths[preemptions->has_last_sample];
    if (preemptions->peeked)
        wait_lengths_learn(lengths, preemptions->peeked, length, 0);
    uint32_t site = preemptions->peeked ?: wait_lengths_guess(lengths, length);
    return site && site != AT_LAST_SAMPLE ? &preemptions->sites.items[site - 1] : NULL;
}

void preemptions_cleanup(struct preemptions *preemptions)
{
    wait_sites_cleanup(&preemptions->sampled);
    wait_sites_cleanup(&preemptions->sites);
    for (size_t i = 0; i < ARRAY_SIZE(preemptions->lengths); i++)
        wait_lengths_cleanup(&preemptions->lengths[i]);
}
