#include "record/offcpu/wait_sites.h"

enum { MAX_SITES = 256 };

static uint64_t word_at(struct bytes stack, uint64_t offset)
{
    struct cursor cursor = cursor_from(stack, offset, false);
    return cursor_u64(&cursor);
}

/* At least the size if it is not there. */
static size_t find_word(struct bytes stack, size_t from, uint64_t word)
{
    while (from < stack.size && word_at(stack, from) != word)
        from += 8;
    return from;
}

struct stack_copy stack_copy_of(const struct sample_record *sample)
{
    uint64_t before = sample->event->attr.sample_regs_user & (STACK_POINTER_BIT - 1);
    struct cursor registers = sample->registers;
    cursor_take(&registers, 8 * (size_t)__builtin_popcountll(before));
    return (struct stack_copy){cursor_u64(&registers), sample->stack};
}

/* Callers lie above their callees. What is no return address, such as a marker, is in no slot. */
void wait_site_find_slots(struct wait_site *site, struct stack_copy stack)
{
    size_t from = 0;
    site->return_slots.count = 0;
    site->is_borrowed = false;
    vector_each(address, &site->chain) {
        if (*address == site->ip || *address >> 63)
            continue;
        size_t at = find_word(stack.bytes, from, *address);
        if (at >= stack.bytes.size)
            continue;
        vector_push(&site->return_slots,
                    {stack.base + at, *address, (size_t)(address - site->chain.items)});
        from = at + 8;
    }
}

size_t wait_site_depth_in(const struct wait_site *site, struct stack_copy stack)
{
    size_t depth = 0;
    for (size_t i = site->return_slots.count; i-- > 0; depth++) {
        const struct stack_slot *slot = &site->return_slots.items[i];
        if (slot->address < stack.base ||
            word_at(stack.bytes, slot->address - stack.base) != slot->value)
            break;
    }
    return depth;
}

static bool is_in_place(const struct wait_site *site, struct stack_copy stack)
{
    size_t count = site->return_slots.count;
    return count && wait_site_depth_in(site, stack) == count;
}

static bool is_site_of(const struct wait_site *site, uint64_t ip, const u64_vector *chain)
{
    return site->ip == ip && site->chain.count == chain->count &&
           (!chain->count || memcmp(site->chain.items, chain->items, 8 * chain->count) == 0);
}

uint32_t wait_sites_add(wait_sites *sites, uint64_t ip, const u64_vector *chain,
                        struct stack_copy stack)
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
    if (!is_in_place(&sites->items[index], stack))
        wait_site_find_slots(&sites->items[index], stack);
    return (uint32_t)index + 1;
}

uint32_t wait_sites_borrow(wait_sites *sites, const struct wait_site *other)
{
    uint32_t number = wait_sites_add(sites, other->ip, &other->chain, (struct stack_copy){0});
    if (!number)
        return 0;
    struct wait_site *site = &sites->items[number - 1];
    site->return_slots.count = 0;
    vector_append(&site->return_slots, other->return_slots.items, other->return_slots.count);
    site->is_borrowed = true;
    return number;
}

void wait_sites_rebase(wait_sites *sites, struct stack_copy stack)
{
    vector_each(site, sites) {
        if (!site->is_borrowed || !site->return_slots.count)
            continue;
        struct stack_slot outermost = *vector_last(&site->return_slots);
        size_t at = find_word(stack.bytes, 0, outermost.value);
        site->is_borrowed = at >= stack.bytes.size;
        for (size_t i = 0; i < site->return_slots.count && !site->is_borrowed; i++)
            site->return_slots.items[i].address += stack.base + at - outermost.address;
    }
}

uint32_t wait_sites_match(const wait_sites *sites, struct stack_copy stack)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < sites->count; i++) {
        if (!is_in_place(&sites->items[i], stack))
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
