#include "record/offcpu/preemptions.h"

#include "base/cleanup.h"
#include "os/clock.h"

/* In place of a site's number. */
#define AT_LAST_SAMPLE UINT32_MAX
enum { KEPT_SAMPLES = 64 };

static bool has_same_callers(const struct wait_site *site, const struct stack *stack)
{
    return (stack->frames.count > 1 || stack->end != STACK_WHOLE) &&
           stacks_are_alike(&site->stack, stack, 1);
}

/* A place that a peek has found the thread in is spared once. */
static size_t place_for(struct preemptions *preemptions, const struct stack *stack)
{
    wait_sites *sampled = &preemptions->sampled;
    for (size_t i = 0; i < sampled->count; i++)
        if (has_same_callers(&sampled->items[i], stack))
            return i;
    if (sampled->count < KEPT_SAMPLES)
        return sampled->count;
    for (;;) {
        size_t index = preemptions->next_replaced++ % KEPT_SAMPLES;
        if (!sampled->items[index].was_found)
            return index;
        sampled->items[index].was_found = false;
    }
}

/* After two periods without a sample, the thread has been in the hidden kernel. */
static uint64_t freshness_of(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr->freq)
        return 2 * NS_PER_S / MAX(attr->sample_freq, 1);
    return event->role == EVENT_CPU_TIME ? 2 * attr->sample_period : UINT64_MAX;
}

void preemptions_note_sample(struct preemptions *preemptions, const struct sample *sample)
{
    preemptions->sampled_at = sample->time;
    preemptions->fresh_for = freshness_of(sample->event);
    preemptions->newest = place_for(preemptions, sample->stack);
    struct wait_site *site = vector_at(&preemptions->sampled, preemptions->newest);
    site->ip = sample->own.address;
    stack_copy(&site->stack, sample->stack);
    wait_site_find_slots(site, stack_dump_of(sample->fields));
}

void preemptions_note_switch(struct preemptions *preemptions, enum thread_state state,
                             struct range ran)
{
    uint64_t unsampled = ran.last - MIN(MAX(ran.first, preemptions->sampled_at), ran.last);
    preemptions->fresh_for -=
        state == STATE_BLOCKED ? preemptions->fresh_for : MIN(unsampled, preemptions->fresh_for);
    preemptions->peeked = 0;
}

/* The part of a site's stack that its `depth` outermost return addresses prove. */
static uint32_t add_outer_part(wait_sites *sites, const struct wait_site *site, size_t depth)
{
    const frame_vector *frames = &site->stack.frames;
    size_t slots = site->return_slots.count;
    /* The innermost function is left out, since its return address stays after it has returned. */
    size_t first = site->return_slots.items[slots - MIN(depth + 1, slots)].frame;
    OWNED(stack) struct stack part = {.end = site->stack.end};
    /* In the call, since a leaf's address is taken as it is. */
    uint64_t ip = frames->items[first].address - 1;
    frames_add(&part.frames, ip, false);
    vector_append(&part.frames, frames->items + first + 1, frames->count - first - 1);
    return wait_sites_add(sites, ip, &part, (struct stack_dump){0});
}

/* A return address that was not copied is no evidence. */
static bool has_left(const struct wait_site *site, struct stack_dump dump)
{
    size_t depth = wait_site_depth_in(site, dump), count = site->return_slots.count;
    return depth < count &&
           site->return_slots.items[count - 1 - depth].address - dump.base < dump.bytes.size;
}

void preemptions_note_peek(struct preemptions *preemptions, const wait_sites *blocked,
                           const struct sample_record *peek)
{
    struct stack_dump dump = stack_dump_of(peek);
    struct wait_site *best = NULL;
    size_t best_depth = 0;
    preemptions->peeked = preemptions->fresh_for ? AT_LAST_SAMPLE : 0;
    if (preemptions->fresh_for && !has_left(&preemptions->sampled.items[preemptions->newest], dump))
        return;
    const wait_sites *known[] = {blocked, &preemptions->sampled};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        vector_each(site, known[i]) {
            size_t depth = wait_site_depth_in(site, dump);
            best = depth > best_depth ? site : best;
            best_depth = MAX(best_depth, depth);
        }
    if (!best)
        return;
    best->was_found = true;
    preemptions->peeked =
        add_outer_part(&preemptions->sites, best, best_depth) ?: preemptions->peeked;
}

struct wait_site *preemptions_site(struct preemptions *preemptions, uint64_t length)
{
    struct wait_lengths *lengths = &preemptions->lengths[preemptions->fresh_for > 0];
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
