#include "profile/branches/flow_merge.h"

#include "symbolize/placement.h"

struct joiner {
    struct profile *profile;
    struct modules *modules;
    VECTOR(struct module *) counterparts; /* by the other's module id */
    VECTOR(struct map) frame_ids;         /* by module id, then offset */
};

/* perf's recordings have no code ids, so there it is the files that were found that must agree. */
static uint64_t layout_of(struct module *module)
{
    struct object *object =
        module->request.build_id.code_id || !module_is_file(module) ? NULL : module_object(module);
    return object ? module_found_code_id(module, object) : module->request.build_id.code_id;
}

static struct module *find_counterpart(struct modules *modules, struct module *other)
{
    struct build_id id = other->request.build_id;
    id.code_id = layout_of(other);
    vector_each(own, &modules->all)
        if (id.size && (*own)->kind == other->kind &&
            build_id_equal(&(*own)->request.build_id, &id) && layout_of(*own) == id.code_id)
            return *own;
    if (!id.size || !module_is_file(other))
        return modules->unknown;
    return modules_for_mapping(modules, &(struct mapping_record){.start = other->start,
                                                                 .length = other->length,
                                                                 .file_offset = other->file_offset,
                                                                 .build_id = id,
                                                                 .path = other->path,
                                                                 .is_code = true});
}

static uint32_t *frame_slot(struct joiner *joiner, struct location location)
{
    return map_slot(vector_at(&joiner->frame_ids, location.module->id), location.offset);
}

static uint32_t own_frame(struct joiner *joiner, struct location other)
{
    struct module **module = vector_at(&joiner->counterparts, other.module->id);
    *module = *module ?: find_counterpart(joiner->modules, other.module);
    struct location own = {*module, *module == joiner->modules->unknown ? 0 : other.offset};
    uint32_t *id = frame_slot(joiner, own);
    if (!*id) {
        *id = (uint32_t)joiner->profile->frames.count;
        vector_push(&joiner->profile->frames, own);
    }
    return *id;
}

static bool is_unknown(const struct joiner *joiner, uint32_t frame)
{
    return joiner->profile->frames.items[frame].module == joiner->modules->unknown;
}

uint64_t flow_merge(struct profile *profile, struct modules *modules, const struct profile *other)
{
    struct joiner joiner = {.profile = profile, .modules = modules};
    const struct location *frames = other->frames.items;
    uint64_t left_out = 0;
    for (uint32_t id = TRUNCATED_FRAME + 1; id < profile->frames.count; id++)
        *frame_slot(&joiner, profile->frames.items[id]) = id;
    vector_each(edge, &other->flow.edges) {
        uint32_t from = own_frame(&joiner, frames[edge->from]);
        struct flow_edge *sum =
            flow_edge(&profile->flow, from, own_frame(&joiner, frames[edge->to]));
        left_out += is_unknown(&joiner, from) ? edge->count : 0;
        sum->count += edge->count;
        sum->mispredicted += edge->mispredicted;
        sum->followed += edge->followed;
        sum->type = edge->type;
    }
    vector_each(block, &other->flow.blocks) {
        uint32_t first = own_frame(&joiner, frames[block->first]);
        if (is_unknown(&joiner, first))
            continue;
        struct flow_block *sum =
            flow_block(&profile->flow, first, own_frame(&joiner, frames[block->last]));
        sum->count += block->count;
        sum->cycles += block->cycles;
        sum->timed += block->timed;
    }
    vector_each(ids, &joiner.frame_ids)
        map_cleanup(ids);
    vector_free(&joiner.frame_ids);
    vector_free(&joiner.counterparts);
    return left_out;
}
