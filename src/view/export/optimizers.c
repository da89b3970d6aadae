#include "view/export/optimizers.h"

#include "os/file.h"

struct error *optimizer_choose_binary(const struct profile *profile, const char *wanted,
                                      struct module **binary)
{
    OWNED(vector) u64_vector counts = {0}; /* by module id */
    uint64_t most = 0;
    vector_each(edge, &profile->flow.edges) {
        struct module *module = profile->frames.items[edge->from].module;
        if (!module_is_file(module) || (wanted && !text_equal(module->name, path_base(wanted))))
            continue;
        uint64_t count = *vector_at(&counts, module->id) += edge->count;
        if (count > most) {
            most = count;
            *binary = module;
        }
    }
    return most ? NULL
                : error_new(ERROR_ABSENT, "no branch was recorded in %s",
                            wanted ?: "a program or library");
}

static bool elf_address(struct location location, const struct module *binary, uint64_t *address)
{
    return location.module == binary && location_object(location, address);
}

struct branch_arrivals {
    uint64_t all, from_outside; /* of its function */
};

struct error *export_bolt(FILE *out, const struct profile *profile, struct module *binary)
{
    if (!module_object(binary))
        return error_new(ERROR_ABSENT,
                         "%s: the recorded build is needed for its addresses; give it with --symfs",
                         binary->path);
    const struct location *frames = profile->frames.items;
    OWNED(free)
    struct branch_arrivals *arrivals = xcalloc(profile->frames.count, sizeof(*arrivals));
    vector_each(edge, &profile->flow.edges) {
        uint64_t from, to;
        arrivals[edge->to].all += edge->followed;
        if (frames[edge->to].module == binary &&
            (frames[edge->from].module != binary ||
             location_symbol(frames[edge->from]).start != location_symbol(frames[edge->to]).start))
            arrivals[edge->to].from_outside += edge->followed;
        bool has_from = elf_address(frames[edge->from], binary, &from),
             has_to = elf_address(frames[edge->to], binary, &to);
        if (has_from || has_to)
            fprintf(out, "B %s%" PRIx64 " %s%" PRIx64 " %" PRIu64 " %" PRIu64 "\n",
                    has_from ? "" : "X:", has_from ? from : 0, has_to ? "" : "X:", has_to ? to : 0,
                    edge->count, edge->mispredicted);
    }
    vector_each(block, &profile->flow.blocks) {
        uint64_t first, last;
        if (!elf_address(frames[block->first], binary, &first) ||
            !elf_address(frames[block->last], binary, &last))
            continue;
        /* Told that a block came after a return, BOLT also counts the way from the call to it. */
        const struct branch_arrivals *at = &arrivals[block->first];
        uint64_t returns =
            (uint64_t)((__uint128_t)block->count * at->from_outside / MAX(at->all, 1));
        if (returns)
            fprintf(out, "f %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", first, last, returns);
        if (returns < block->count)
            fprintf(out, "F %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", first, last,
                    block->count - returns);
    }
    return NULL;
}

static void print_section(FILE *out, string_vector *lines)
{
    fprintf(out, "%zu\n", lines->count);
    vector_each(line, lines)
        fprintf(out, "%s\n", *line);
    strings_cleanup(lines);
}

struct error *export_autofdo(FILE *out, const struct profile *profile, struct module *binary)
{
    const struct location *frames = profile->frames.items;
    string_vector lines = {0};
    vector_each(block, &profile->flow.blocks)
        if (frames[block->first].module == binary)
            vector_push(&lines,
                        xformat("%" PRIx64 "-%" PRIx64 ":%" PRIu64, frames[block->first].offset,
                                frames[block->last].offset, block->count));
    print_section(out, &lines);
    OWNED(free) uint64_t *samples = xcalloc(profile->frames.count, sizeof(*samples));
    vector_each(bucket, &profile->buckets)
        samples[bucket_leaf(profile, bucket)] += bucket->weight.samples;
    for (size_t frame = 0; frame < profile->frames.count; frame++)
        if (samples[frame] && frames[frame].module == binary)
            vector_push(&lines,
                        xformat("%" PRIx64 ":%" PRIu64, frames[frame].offset, samples[frame]));
    print_section(out, &lines);
    vector_each(edge, &profile->flow.edges)
        if (frames[edge->from].module == binary && frames[edge->to].module == binary)
            vector_push(&lines,
                        xformat("%" PRIx64 "->%" PRIx64 ":%" PRIu64, frames[edge->from].offset,
                                frames[edge->to].offset, edge->count));
    print_section(out, &lines);
    return NULL;
}
