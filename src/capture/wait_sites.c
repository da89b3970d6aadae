#include "capture/wait_sites.h"

enum { MAX_SITES = 256 };

static uint64_t word_at(struct bytes stack, uint64_t offset)
{
    struct cursor cursor = cursor_from(stack, offset, false);
    return cursor_u64(&cursor);
}

/* Callers lie above their callees. What is no return address, such as a marker, is in no slot. */
void wait_site_find_slots(struct wait_site *site, uint64_t base, struct bytes stack)
{
    size_t from = 0;
    site->return_slots.count = 0;
    vector_each(address, &site->chain) {
        if (*address == site->ip || *address >> 63)
            continue;
        size_t at = from;
        while (at < stack.size && word_at(stack, at) != *address)
            at += 8;
        if (at >= stack.size)
            continue;
        vector_push(&site->return_slots,
                    {base + at, *address, (size_t)(address - site->chain.items)});
        from = at + 8;
    }
}

size_t wait_site_depth_in(const struct wait_site *site, uint64_t base, struct bytes stack)
{
    size_t depth = 0;
    for (size_t i = site->return_slots.count; i-- > 0; depth++) {
        const struct stack_slot *slot = &site->return_slots.items[i];
        if (slot->address < base || word_at(stack, slot->address - base) != slot->value)
            break;
    }
    return depth;
}

static bool is_in_place(const struct wait_site *site, uint64_t base, struct bytes stack)
{
    size_t count = site->return_slots.count;
    return count && wait_site_depth_in(site, base, stack) == count;
}

static bool is_site_of(const struct wait_site *site, uint64_t ip, const u64_vector *chain)
{
    return site->ip == ip && site->chain.count == chain->count &&
           (!chain->count || memcmp(site->chain.items, chain->items, 8 * chain->count) == 0);
}

uint32_t wait_sites_add(wait_sites *sites, uint64_t ip, const u64_vector *chain, uint64_t base,
                        struct bytes stack)
{
    size_t index = 0;
    while (index < sites->count && !is_site_of(&sites->items[index], ip, chain))
        index++;
    if (index == MAX_SITES)
        return 0;
    if (index == sites->count) {
        vector_push(sites, {.ip = ip});
        vector_append(&sites->items[index].chain, chain->items, chain->count);
    }
    if (!is_in_place(&sites->items[index], base, stack))
        wait_site_find_slots(&sites->items[index], base, stack);
    return (uint32_t)index + 1;
}

uint32_t wait_sites_match(const wait_sites *sites, uint64_t base, struct bytes stack)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < sites->count; i++) {
        if (!is_in_place(&sites->items[i], base, stack))
            continue;
        if (found)
            return 0;
        found = i + 1;
    }
    return found;
}

void wait_sites_cleanup(wait_sites *sites)
{
    vector_each(site, sites) {
        vector_free(&site->chain);
        vector_free(&site->return_slots);
    }
    vector_free(sites);
}
