#include "record/offcpu/wait_sites.h"

enum { MAX_SITES = 256 };

static uint64_t word_at(struct bytes dump, uint64_t offset)
{
    struct cursor cursor = cursor_from(dump, offset, false);
    return cursor_u64(&cursor);
}

/* At least the size if it is not there. */
static size_t find_word(struct bytes dump, size_t from, uint64_t word)
{
    while (from < dump.size && word_at(dump, from) != word)
        from += 8;
    return from;
}

struct stack_dump stack_dump_of(const struct sample_record *sample)
{
    uint64_t before = sample->event->attr.sample_regs_user & (STACK_POINTER_BIT - 1);
    struct cursor registers = sample->registers;
    cursor_take(&registers, 8 * (size_t)__builtin_popcountll(before));
    return (struct stack_dump){cursor_u64(&registers), sample->stack};
}

/* Callers lie above their callees. */
void wait_site_find_slots(struct wait_site *site, struct stack_dump dump)
{
    size_t from = 0;
    site->return_slots.count = 0;
    site->is_borrowed = false;
    vector_each(frame, &site->stack.frames) {
        if (frame->address == site->ip || frame->address >> 63)
            continue;
        size_t at = find_word(dump.bytes, from, frame->address);
        if (at >= dump.bytes.size)
            continue;
        vector_push(&site->return_slots,
                    {dump.base + at, frame->address, (size_t)(frame - site->stack.frames.items)});
        from = at + 8;
    }
}

size_t wait_site_depth_in(const struct wait_site *site, struct stack_dump dump)
{
    size_t depth = 0;
    for (size_t i = site->return_slots.count; i-- > 0; depth++) {
        const struct stack_slot *slot = &site->return_slots.items[i];
        if (slot->address < dump.base ||
            word_at(dump.bytes, slot->address - dump.base) != slot->value)
            break;
    }
    return depth;
}

static bool is_in_place(const struct wait_site *site, struct stack_dump dump)
{
    size_t count = site->return_slots.count;
    return count && wait_site_depth_in(site, dump) == count;
}

bool stacks_are_alike(const struct stack *a, const struct stack *b, size_t first)
{
    if (a->end != b->end || a->frames.count != b->frames.count)
        return false;
    for (size_t i = first; i < a->frames.count; i++)
        if (a->frames.items[i].address != b->frames.items[i].address ||
            a->frames.items[i].is_caller != b->frames.items[i].is_caller)
            return false;
    return true;
}

static bool is_site_of(const struct wait_site *site, uint64_t ip, const struct stack *stack)
{
    return site->ip == ip && stacks_are_alike(&site->stack, stack, 0);
}

uint32_t wait_sites_add(wait_sites *sites, uint64_t ip, const struct stack *stack,
                        struct stack_dump dump)
{
    size_t index = 0;
    while (index < sites->count && !is_site_of(&sites->items[index], ip, stack))
        index++;
    if (index == MAX_SITES)
        return 0;
    if (index == sites->count) {
        vector_push(sites, {.ip = ip});
        stack_copy(&sites->items[index].stack, stack);
    }
    if (!is_in_place(&sites->items[index], dump))
        wait_site_find_slots(&sites->items[index], dump);
    return (uint32_t)index + 1;
}

uint32_t wait_sites_borrow(wait_sites *sites, const struct wait_site *other)
{
    uint32_t number = wait_sites_add(sites, other->ip, &other->stack, (struct stack_dump){0});
    if (!number)
        return 0;
    struct wait_site *site = &sites->items[number - 1];
    site->return_slots.count = 0;
    vector_append(&site->return_slots, other->return_slots.items, other->return_slots.count);
    site->is_borrowed = true;
    return number;
}

void wait_sites_rebase(wait_sites *sites, struct stack_dump dump)
{
    vector_each(site, sites) {
        if (!site->is_borrowed || !site->return_slots.count)
            continue;
        struct stack_slot outermost = *vector_last(&site->return_slots);
        size_t at = find_word(dump.bytes, 0, outermost.value);
        site->is_borrowed = at >= dump.bytes.size;
        for (size_t i = 0; i < site->return_slots.count && !site->is_borrowed; i++)
            site->return_slots.items[i].address += dump.base + at - outermost.address;
    }
}

uint32_t wait_sites_match(const wait_sites *sites, struct stack_dump dump)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < sites->count; i++) {
        if (!is_in_place(&sites->items[i], dump))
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
        stack_cleanup(&site->stack);
        vector_free(&site->return_slots);
    }
    vector_free(sites);
}
