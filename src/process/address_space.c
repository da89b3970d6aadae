#include "process/address_space.h"

enum { MAX_RUN_LENGTH = 64, MAX_PIECES = 2 * MAX_RUN_LENGTH + 1 };

struct address_space *address_space_share(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

static void run_release(struct mapping_run *run)
{
    if (!--run->references)
        free(run);
}

void address_space_release(struct address_space *space)
{
    if (!space || --space->references)
        return;
    vector_each(run, &space->runs)
        run_release(run->mappings);
    vector_free(&space->runs);
    free(space);
}

static struct address_space *make_private(struct address_space *shared)
{
    if (shared && shared->references == 1)
        return shared;
    struct address_space *own = xcalloc(1, sizeof(*own));
    own->references = 1;
    if (shared)
        vector_append(&own->runs, shared->runs.items, shared->runs.count);
    vector_each(run, &own->runs)
        run->mappings->references++;
    address_space_release(shared);
    return own;
}

/* Copies what a run has between two addresses, and returns how many mappings that is. */
static size_t clip(const struct mapping_run *run, uint64_t start, uint64_t end, struct mapping *out)
{
    size_t count = 0;
    for (size_t i = 0; i < run->count; i++) {
        struct mapping piece = run->items[i];
        piece.start = MAX(piece.start, start);
        piece.end = MIN(piece.end, end);
        if (piece.start < piece.end)
            out[count++] = piece;
    }
    return count;
}

static void replace_runs(struct address_space *space, size_t first, size_t after,
                         const struct mapping *pieces, size_t count)
{
    size_t added = howmany(count, MAX_RUN_LENGTH);
    struct placed_run *runs = vector_reserve(&space->runs, added);
    for (size_t i = first; i < after; i++)
        run_release(runs[i].mappings);
    memmove(runs + first + added, runs + after, (space->runs.count - after) * sizeof(*runs));
    space->runs.count += added - (after - first);
    for (size_t i = 0; i < added; i++) {
        size_t from = count * i / added, length = count * (i + 1) / added - from;
        struct mapping_run *run = xmalloc(sizeof(*run) + length * sizeof(*pieces));
        run->references = 1;
        run->count = length;
        memcpy(run->items, pieces + from, length * sizeof(*pieces));
        runs[first + i] = (struct placed_run){run->items[0].start, run};
    }
}

void address_space_map(struct address_space **slot, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    struct address_space *space = *slot = make_private(*slot);
    /* A mapping below all others joins the first run. */
    size_t first = (vector_rank(&space->runs, start, mapping.start) ?: 1) - 1,
           after = vector_rank(&space->runs, start, mapping.end - 1) ?: space->runs.count > 0;
    struct mapping pieces[MAX_PIECES];
    size_t count = after ? clip(space->runs.items[first].mappings, 0, mapping.start, pieces) : 0;
    if (mapping.module)
        pieces[count++] = mapping;
    if (after)
        count +=
            clip(space->runs.items[after - 1].mappings, mapping.end, UINT64_MAX, pieces + count);
    replace_runs(space, first, after, pieces, count);
}

bool address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end)
{
    size_t rank = space && start < end ? vector_rank(&space->runs, start, end - 1) : 0;
    if (!rank)
        return false;
    const struct mapping_run *run = space->runs.items[rank - 1].mappings;
    return run->items[vector_rank(run, start, end - 1) - 1].end > start;
}
